"""The listing: a model's whole program as text. docs/listings.md describes the format."""

from __future__ import annotations

import ast
import builtins
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, TypeVar, get_args

import numpy as np

from kdsl.backend.machine.code import Inst
from kdsl.backend.machine.directives import KINDS
from kdsl.backend.machine.header import MISUSE, TYPES, Header, from_immediate, immediate
from kdsl.backend.machine.memory import Array, Storage, bounds, dense_strides, place
from kdsl.backend.machine.operands import Address, Bits, Label, Text
from kdsl.backend.machine.syntax import Dialect
from kdsl.backend.machine.tokens import LISTING, Tokens, lines, quoted, rows_of, spelt, suggestion
from kdsl.backend.target import Target
from kdsl.ir import ops
from kdsl.ir.errors import CompileError, Fault, MachineError, Position
from kdsl.ir.interface import NOTHING, ArrayResult, Interface, Parameter, Returns, Static
from kdsl.ir.interpret import Interpreter
from kdsl.ir.nodes import Const, Op, Value, const
from kdsl.ir.opkind import Effect, OpKind
from kdsl.ir.types import ArrayType, Layout, Type

T = TypeVar("T", bound=Target)

VERSION = 1
_COMMENT_COLUMN = 44
_DATA_PER_LINE = 8
_SOURCE = re.compile(r"@\s*(.*):\s*([0-9]{1,9})\s*$")
_ERRORS: dict[str, type[BaseException]] = {
    name.lower(): error
    for name, error in (*vars(builtins).items(), ("MachineError", MachineError))
    if isinstance(error, type) and issubclass(error, Exception)
    if not issubclass(error, UnicodeError | BaseExceptionGroup)  # a message cannot make those
}


@dataclass
class Listing:
    header: Header
    code: list[Inst] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)  # the index in `code` that each is at
    rows: list[str] = field(default_factory=list)  # its text, once it has been read

    def append(self, node: Inst | Label) -> None:
        if isinstance(node, Label):
            self.labels[node.name] = len(self.code)
        else:
            self.code.append(node)

    def error(self, row: int, message: str, help: str = "") -> CompileError:
        return CompileError(message, Position(LISTING, row), help, self.rows[row - 1][:200])


def write(listing: Listing, target: Target, dialect: Dialect, storage: Storage) -> str:
    header = listing.header
    parameters = {f.name: getattr(target, f.name) for f in fields(target) if f.init}
    rows = [f".kdsl {VERSION}", f".target {target.name}{_settings(parameters, keep=True)}"]
    rows += _header_rows(header, storage, dialect.comment)
    rows += ["", *map(str, header.declarations), ""] if header.declarations else [""]
    labels: dict[int, list[str]] = {}
    for name, index in listing.labels.items():
        labels.setdefault(index, []).append(f"{name}:")
    word: list[Inst] = []
    for index, inst in enumerate([*listing.code, None]):
        if word and not (inst and inst.joined):
            row = f"    {' | '.join(map(dialect.write, word))}{dialect.terminator}"
            rows.append(_commented(row, word[0].at.outermost, dialect.comment))
            word.clear()
        rows += labels.get(index, ())
        word += [inst] if inst else []
    return "\n".join(rows) + "\n"


def _commented(row: str, at: Position, comment: str) -> str:
    if not at.line or at.file == LISTING:
        return row
    return f"{row:{_COMMENT_COLUMN}} {comment}@{' '.join(str(at).splitlines())}"


def _settings(settings: dict[str, Any], keep: bool = False) -> str:
    """Unless told to `keep` them, leaves out those that are None or False."""
    return "".join(
        f" {key}" if value is True and not keep else f" {key}={spelt(value)}"
        for key, value in settings.items()
        if keep or not (value is None or value is False)
    )


def _header_rows(header: Header, storage: Storage, comment: str) -> Iterator[str]:
    interface = header.interface
    place_of_def = {"file": Text(interface.at.file), "line": interface.at.line}
    if interface.at.file != LISTING or interface.elementwise:
        settings = _settings(place_of_def | {"elementwise": interface.elementwise})
        yield f".kernel {quoted(interface.name)}{settings}"
    for symbol, parameter in zip(header.symbols, interface.parameters, strict=True):
        t, how = parameter.type, dict[str, Any]()
        how["name"] = parameter.name != symbol and Text(parameter.name)
        how["role"] = parameter.role != "argument" and parameter.role
        if isinstance(t, ArrayType):
            how["layout"] = t.layout != "C" and t.layout.lower()
            how |= {"swapped": t.swapped, "readonly": not t.writeable}
            yield f".param {_array(header.arrays[symbol], storage)}{_settings(how)}"
        else:
            default = "" if parameter.default is None else f" default={spelt(parameter.default)}"
            yield f".param {symbol} {t}{_settings(how)}{default}"
    for symbol, array in header.arrays.items():
        if symbol not in header.symbols:
            yield f".array {_array(array, storage)}"
        if array.data is not None:
            bits = array.data.view(f"u{array.data.itemsize}").ravel().tolist()
            for start in range(0, len(bits), _DATA_PER_LINE):
                yield f".data {symbol} {', '.join(map(hex, bits[start : start + _DATA_PER_LINE]))}"
    names = {value: symbol for symbol, value in header.scalars.items()}
    for op in header.launch:
        results = ", ".join(names[result] for result in op.results)
        operands = ", ".join(
            f"{x.type}({immediate(x.value)})" if isinstance(x, Const) else names[x] for x in op.args
        )
        attrs = {k: str(v) if isinstance(v, Type | OpKind) else v for k, v in op.attrs.items()}
        row = f".let {results and results + ' = '}{op.kind}({operands}){_settings(attrs, True)}"
        yield _commented(row, op.at.outermost, comment)
    for symbol, (fault, at) in header.faults.items():
        error = next((e for e in fault.error.__mro__ if e in _ERRORS.values()), Exception)
        row = f".fault {symbol} {error.__name__} {quoted(fault.message)}"
        yield _commented(row + " verbatim" * (not fault.located), at, comment)
    if interface.returns != NOTHING:
        yield f".returns {spelt(_returns_tree(interface.returns))}"


def _array(array: Array, storage: Storage) -> str:
    settings: dict[str, Any] = {
        "strides": array.strides != dense_strides(array.shape) and array.strides
    }
    if array.shares:
        settings |= {"shares": array.shares, "distance": array.distance}
    else:
        settings["at"] = (array.address or 0) // storage.unit
    return f"{array.symbol} {array.element}{list(array.shape)}{_settings(settings)}"


def _returns_tree(returns: Returns) -> Any:
    match returns:
        case Static(value):
            return value if value is None or isinstance(value, bool) else Text(repr(value))
        case ArrayResult(ndim):
            return f"array{ndim}"
        case Type():
            return returns.name
    return tuple(map(_returns_tree, returns))


def as_listed(target: T, text: str, dialect: Dialect) -> T:
    """The target, with the parameters that a listing records for it."""
    for line in lines(rows_of(text), dialect.comment):
        if line.accept(".target") and line.accept(target.name):
            parameters = line.settings(**{f.name: object for f in fields(target) if f.init})
            try:
                return replace(target, **{k: _plain(v) for k, v in parameters.items()})
            except (TypeError, ValueError) as error:
                raise line.error(str(error)) from None
    return target


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, str) else int(value) if type(value) is Bits else value


def read(text: str, target: Target, dialect: Dialect, storage: Storage) -> Listing:
    return _Reader(target, dialect, storage).read(text)


class _Reader:
    """Method `_dot_x` reads the rest of a `.x` line."""

    def __init__(self, target: Target, dialect: Dialect, storage: Storage) -> None:
        self.target, self.dialect, self.storage = target, dialect, storage
        self.header = Header(Interface("listing", Position(LISTING, 1), ()), dialect.isa.registers)
        self.listing = Listing(self.header)
        self.array_rows: dict[str, int] = {}
        self.data: dict[str, list[Any]] = {}
        self.at: Position | None = None  # the last source comment

    def read(self, text: str) -> Listing:
        listing = self.listing
        listing.rows = rows_of(text)
        for line in lines(listing.rows, self.dialect.comment):
            word = str(line.peek())
            if (method := getattr(self, f"_dot_{word[1:]}", None)) and line.accept(f".{word[1:]}"):
                method(line)
                line.end()
            elif (declaration := self.dialect.declare(line, self.header.arrays)) is not None:
                self.header.declarations.append(declaration)
            else:
                self._code(line)
        self._finish_arrays()
        for inst in listing.code:
            self._resolve(inst)
        return listing

    def _code(self, line: Tokens) -> None:
        encoded = line.sees(".word")
        self.at = self._source(line) or self.at
        for node in self.dialect.read(line, self.at or Position(LISTING, line.row)):
            if isinstance(node, Label) and node.name in self.listing.labels:
                raise line.error(f"the label `{node}` is defined twice", "rename one")
            if isinstance(node, Inst) and encoded:
                disassembled = f"    {self.dialect.write(node)}  {line.comment}"
                self.listing.rows[line.row - 1] = disassembled.rstrip()
            self.listing.append(node)

    def _source(self, line: Tokens) -> Position | None:
        if not (match := _SOURCE.search(line.comment)):
            return None
        kernel = self.header.interface.at.file
        return Position(kernel if match[1] == os.path.basename(kernel) else match[1], int(match[2]))

    def _resolve(self, inst: Inst) -> None:
        for slot, arg in zip(inst.spec.slots_for(len(inst.args)), inst.args, strict=True):
            known: Any
            if isinstance(arg, Label):
                what, name, known = "label", arg.name, self.listing.labels
            elif isinstance(arg, Address) and arg.symbol and not inst.spec.traits.get("declared"):
                what, name, known = "array", arg.symbol, self.header.arrays
            elif inst.spec.is_directive and slot.name == "fault":
                what, name, known = "fault", str(arg), self.header.faults
            else:
                continue
            if name not in known:
                advice = suggestion(name, list(known), "")
                raise self.listing.error(inst.row, f"there is no {what} `{name}`", advice)

    def _amend(self, **changes: Any) -> None:
        self.header.interface = replace(self.header.interface, **changes)

    def _new_symbol(self, line: Tokens) -> str:
        if (symbol := line.word()) in self.header:
            raise line.error(f"the name `{symbol}` is taken", "choose another")
        return symbol

    def _choice(self, line: Tokens, word: Any, what: str, known: dict[str, Any]) -> Any:
        if word not in known:
            advice = suggestion(str(word), list(known), f"use one of {', '.join(list(known)[:20])}")
            raise line.error(f"there is no {what} `{word}`", advice)
        return known[word]

    def _dot_kdsl(self, line: Tokens) -> None:
        if (version := line.integer()) != VERSION:
            message = f"this listing has format {version}, and this kdsl reads format {VERSION}"
            raise line.error(message, "compile the kernel again")

    def _dot_target(self, line: Tokens) -> None:
        if (name := line.word("a target's name")) != self.target.name:
            message = f"this listing is for {name}, not {self.target.name}"
            raise line.error(message, "leave out the target, and the listing's own is used")
        line.settings()

    def _dot_kernel(self, line: Tokens) -> None:
        name = str(line.value())
        how = line.settings(file=str, line=int, elementwise=bool)
        at = Position(str(how.get("file", LISTING)), how.get("line", 1))
        self._amend(name=name, at=at, elementwise=how.get("elementwise", False))

    def _dot_param(self, line: Tokens) -> None:
        symbol = self._new_symbol(line)
        element = self._choice(line, line.word("a type"), "type", TYPES)
        t: Type | ArrayType = element
        if line.sees("["):
            kinds = {"layout": str, "swapped": bool, "readonly": bool, "shares": str}
            array, how = self._array(
                line, symbol, element, name=str, role=str, distance=int, **kinds
            )
            layouts = {layout.lower(): layout for layout in get_args(Layout)}
            layout = self._choice(line, how.get("layout", "c"), "layout", layouts)
            swapped, readonly = how.get("swapped", False), how.get("readonly", False)
            t = ArrayType(element, len(array.shape), layout, swapped, not readonly)
        else:
            how = line.settings(name=str, role=str, default=Real)
            self.header.scalars[symbol] = Value(TYPES["bool"] if element.is_bool else element)
        roles = {role: role for role in ("argument", "output", "global")}
        role = self._choice(line, how.get("role", "argument"), "role", roles)
        name = str(how.get("name", symbol))
        if any(name == earlier.name for earlier in self.header.interface.parameters):
            name = symbol  # `a` and `A` have met, in a listing whose case was changed
        parameter = Parameter(name, t, role, _plain(how.get("default")))
        self._amend(parameters=(*self.header.interface.parameters, parameter))
        self.header.symbols.append(symbol)

    def _dot_array(self, line: Tokens) -> None:
        symbol = self._new_symbol(line)
        self._array(line, symbol, self._choice(line, line.word("a type"), "type", TYPES))

    def _array(
        self, line: Tokens, symbol: str, element: Type, **more: type
    ) -> tuple[Array, dict[str, Any]]:
        line.expect("[")
        shape = tuple(line.integer() for _ in line.listed("]"))
        how = line.settings(strides=tuple, at=int, **more)
        strides = how.get("strides", dense_strides(shape))
        if element.weak or len(shape) > 32 or not all(0 <= n < 1 << 40 for n in shape):
            raise line.error(f"there is no array like {element}{list(shape)}")
        if [type(stride) for stride in strides] != [int] * len(shape):
            raise line.error(f"`strides` needs an integer for each of {len(shape)} dimensions")
        array = Array(symbol, element, shape, strides, how.get("shares"), how.get("distance", 0))
        if array.shares:
            leaders = {s: a for s, a in self.header.arrays.items() if not a.shares}
            self._choice(line, array.shares, "earlier array", leaders)
        elif "at" in how:
            array.address = how["at"] * self.storage.unit
        self.header.arrays[symbol], self.array_rows[symbol] = array, line.row
        return array, how

    def _dot_data(self, line: Tokens) -> None:
        array = self._choice(line, line.word(), "array", self.header.arrays)
        while line:
            self.data.setdefault(array.symbol, []).append(self._number(line, array.element))
            line.accept(",")

    def _number(self, line: Tokens, t: Type) -> Any:
        try:
            return from_immediate(line.number(), t)
        except ValueError as error:
            raise line.error(str(error)) from None

    def _finish_arrays(self) -> None:
        arrays, storage = self.header.arrays, self.storage
        place(arrays.values(), storage)
        below: Array | None = None
        for array in sorted(arrays.values(), key=lambda array: bounds(array, storage)):
            symbol, (low, high) = array.symbol, bounds(array, storage)
            row, group = self.array_rows[symbol], array.shares or symbol
            if low < 0 or high > storage.capacity or array.size > storage.capacity << 16:
                raise self.listing.error(row, f"`{symbol}` lies outside the machine's memory")
            if low % (size := storage.held_as(array.element).itemsize):
                raise self.listing.error(
                    row, f"`{symbol}` must start at a multiple of {size} bytes"
                )
            end = bounds(below, storage)[1] if below else 0
            if below and low < min(end, high) and group != (below.shares or below.symbol):
                advice = "move it, or leave out `at=` to have it placed"
                raise self.listing.error(row, f"`{symbol}` overlaps `{below.symbol}`", advice)
            below = array if high > end else below
            if values := self.data.get(symbol):
                if len(values) != array.size:
                    message = f"`{symbol}` has {array.size} elements, but data for {len(values)}"
                    raise self.listing.error(row, message)
                array.data = np.array(values, array.element.dtype).reshape(array.shape)

    def _dot_let(self, line: Tokens) -> None:
        results = [] if line.sees("(", 1) else [self._new_symbol(line) for _ in line.listed("=")]
        pure = {n: k for n, k in KINDS.items() if k.lanewise and k.effect <= Effect.PARTIAL}
        kind = self._choice(line, line.word("an operation"), "operation", pure | {"fits": ops.fits})
        line.expect("(")
        args = [self._let_operand(line) for _ in line.listed(")")]
        attrs = line.settings()
        for key, table in (("to", TYPES), ("by", KINDS)):
            if key in attrs:
                attrs[key] = self._choice(line, attrs[key], f"`{key}`", table)
        try:
            types = kind.result_types(*(x.type for x in args), **attrs)
        except TypeError as error:
            raise line.error(f"{kind}: {error}") from None
        if len(types) != len(set(results)) or len(types) != len(results):
            raise line.error(f"{kind} has {len(types)} results, not {len(results)}")
        op = Op(kind, args, attrs, types, self._source(line) or Position(LISTING, line.row))
        try:
            if kind.evaluate or kind is ops.fits:
                with np.errstate(all="ignore"):
                    Interpreter().evaluate(op, [const(x.type, 0).value for x in args])
        except MISUSE:
            raise line.error(f"these operands and settings do not suit {kind}") from None
        self.header.launch.append(op)
        self.header.scalars.update(zip(results, op.results, strict=True))

    def _let_operand(self, line: Tokens) -> Value:
        word = line.word("a scalar, or a constant such as float(0.5)")
        if not line.accept("("):
            return self._choice(line, word, "scalar", self.header.scalars)
        t = self._choice(line, word, "type", TYPES)
        value = const(t, self._number(line, t))
        line.expect(")")
        return value

    def _dot_fault(self, line: Tokens) -> None:
        symbol = self._new_symbol(line)
        error = self._choice(line, line.word("an exception"), "exception", _ERRORS)
        message = str(line.take(Text, "a quoted message"))
        fault = Fault(error, message, not line.accept("verbatim"))
        self.header.faults[symbol] = fault, self._source(line) or Position(LISTING, line.row)

    def _dot_returns(self, line: Tokens) -> None:
        def returns(tree: Any) -> Returns:
            if isinstance(tree, tuple):
                return tuple(map(returns, tree))
            if isinstance(tree, Text):
                try:
                    return Static(ast.literal_eval(tree))
                except (ValueError, SyntaxError, TypeError):  # such as a function: keep its name
                    return Static(str(tree))
            if not isinstance(tree, str):
                return Static(tree)
            if match := re.fullmatch("array([0-9]{1,2})", tree):
                return ArrayResult(int(match[1]))
            return self._choice(line, tree, "type", TYPES)

        self._amend(returns=returns(line.value()))
