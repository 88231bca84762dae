"""A kernel's assembly, with each group of instructions under its source line."""

import linecache
import re

from kdsl.backend.targets.cpu.emit import Translation
from kdsl.backend.targets.cpu.jit import assembly
from kdsl.backend.targets.cpu.processors import ARCHITECTURES
from kdsl.ir.errors import Position

_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_DEBUG_SECTIONS = re.compile(r"^\s*\.section\s+\S*\.?(debug|DWARF)", re.MULTILINE)
_NOISE = re.compile(r"\s*(\.(file|cfi_\w+|type|size|globl)\b|\.?L(tmp|func_\w+?)\d+:|$)")


def _debug_information(unit: Translation) -> str:
    """Positions have the even numbers, each posing as a line; functions have the odd ones."""
    file = 2 * (len(unit.positions) + unit.functions)
    top = file + 1
    scope = f"file: !{file}, type: !DISubroutineType(types: !{{}}), unit: !{top}"
    return "\n".join(
        [
            f"!llvm.dbg.cu = !{{!{top}}}",
            f"!llvm.module.flags = !{{!{top + 1}}}",
            f'!{file} = !DIFile(filename: "kernel", directory: "")',
            f"!{top} = distinct !DICompileUnit(language: DW_LANG_C, file: !{file}, "
            "emissionKind: LineTablesOnly)",
            f'!{top + 1} = !{{i32 2, !"Debug Info Version", i32 3}}',
            *(
                f'!{2 * k + 1} = distinct !DISubprogram(name: "f", {scope}, '
                "spFlags: DISPFlagDefinition)"
                for k in range(unit.functions)
            ),
            *(
                f"!{2 * k} = !DILocation(line: {k + 1}, scope: !{2 * function + 1})"
                for (function, _), k in unit.positions.items()
            ),
            "",
        ]
    )


def _heading(at: Position) -> str:
    inlined = f" (inlined at {at.outermost})" if at.caller else ""
    return f"{at}{inlined}  {linecache.getline(at.file, at.line).strip()}".rstrip()


def listing(unit: Translation) -> str:
    machine, name = unit.machine, unit.function.interface.name
    comment = ARCHITECTURES[machine.family].comment
    text = assembly(machine, str(unit.module) + _debug_information(unit))
    headings = ["", *(_heading(at) for _, at in unit.positions)]
    lines, current = [f"{comment} {name} for {machine.cpu} ({machine.triple})"], ""
    for line in _DEBUG_SECTIONS.split(text)[0].splitlines():
        if location := _LOCATION.match(line):
            if (heading := headings[int(location[1])]) not in ("", current):
                lines.append(f"{comment} {(current := heading)}")
        elif not _NOISE.match(line):
            lines.append(line.expandtabs())
    return "\n".join(lines) + "\n"
