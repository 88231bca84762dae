"""Cuts a failing case down on its syntax tree, for as long as it fails in the same way."""

import ast
import copy
import time

_SHORTER = (1, 2, 4, 8, 9, 16, 17, 32, 33, 64)


def _functions(tree):
    return {x.name: x for x in tree.body if isinstance(x, ast.FunctionDef)}


def _names(*nodes):
    return {x.id for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name)}


def _without_unused(tree):
    functions = _functions(tree)
    kernel, (*setup, result) = functions["kernel"], functions["arguments"].body
    used = _names(*kernel.body)
    pairs = [x for x in zip(kernel.args.args, result.value.elts, strict=True) if x[0].arg in used]
    kernel.args.args, result.value.elts = [x for x, _ in pairs], [x for _, x in pairs]
    kept = [result]
    for line in reversed(setup):
        if _names(*line.targets) & _names(*kept):
            kept.insert(0, line)
    functions["arguments"].body = kept
    wanted = {"kernel", "arguments", *_names(*functions.values())}
    tree.body = [x for x in tree.body if getattr(x, "name", "kernel") in wanted]
    return tree


def _reverses_twice(node):
    """Such a view runs forwards, from the far end of its block."""
    return ast.unparse(node).count("[::-1]") == 2


def _simpler(node):
    """What might stand in a node's place; a list is spliced in."""
    match node:
        case ast.If() | ast.For() | ast.While():
            return [[], node.body, *[node.orelse] * bool(node.orelse)]
        case ast.stmt():
            return [[]]
        case ast.BinOp():
            return [node.left, node.right]
        case ast.BoolOp():
            return node.values
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.UnaryOp():
            return [node.operand]
        case ast.Call(ast.Name("range" | "len" | "enumerate" | "data")):
            return []
        case ast.Call():
            return node.args
        case ast.Subscript(ast.Subscript(), ast.Slice(step=ast.expr())) if _reverses_twice(node):
            return []
        case ast.Subscript(ast.Subscript() as whole, ast.Slice(step=ast.expr())):
            return [whole]
        case ast.Subscript(slice=ast.Subscript() as inner):
            return [ast.Subscript(node.value, inner.slice, node.ctx)]
        case ast.Tuple(ctx=ast.Load()):
            return node.elts
        case ast.Constant("edges" | "random"):
            return [ast.Constant("small")]
    return []


def _edits(tree):
    """Each edit as the holder of a node, the node, and its replacement. Statements come first."""
    functions = _functions(tree)
    options = tree.body[0].value
    for key, value in zip(options.keys, options.values, strict=True):
        if (key.value, ast.literal_eval(value)) in (("reorder", True), ("threads", 3)):
            yield options, value, ast.Constant({"reorder": False, "threads": 1}[key.value])
    code = [function for name, function in functions.items() if name != "arguments"]
    for wanted in (ast.stmt, ast.expr):
        for holder in (x for f in reversed(code) for x in ast.walk(f)):
            for node in ast.iter_child_nodes(holder):
                if isinstance(node, wanted):
                    yield from ((holder, node, x) for x in _simpler(node))
    for holder in ast.walk(functions["arguments"]):
        for node in ast.iter_child_nodes(holder):
            if isinstance(holder, ast.arguments) and isinstance(node, ast.Constant):
                yield from ((holder, node, ast.Constant(n)) for n in _SHORTER if n < node.value)
            elif isinstance(node, ast.Subscript | ast.Constant):
                yield from ((holder, node, x) for x in _simpler(node))


def _edited(tree, holder, node, replacement):
    tree, holder, node, replacement = copy.deepcopy((tree, holder, node, replacement))
    for field, value in ast.iter_fields(holder):
        if value is node:
            setattr(holder, field, replacement)
        elif isinstance(value, list) and node in value:
            at = value.index(node)
            value[at : at + 1] = replacement if isinstance(replacement, list) else [replacement]
    return ast.unparse(_without_unused(tree)) + "\n"


def shrink(text, still_fails, seconds=60):
    deadline, tried, position, progressed = time.monotonic() + seconds, {text}, 0, False
    while time.monotonic() < deadline:
        edits = list(_edits(tree := ast.parse(text)))
        if position >= len(edits):
            if not progressed:
                break
            position, progressed = 0, False
            continue
        candidate = _edited(tree, *edits[position])
        if candidate not in tried and _compiles(candidate) and still_fails(candidate):
            text, progressed = candidate, True
        else:
            position += 1
        tried.add(candidate)
    return text


def _compiles(text):
    try:
        return bool(compile(text, "<candidate>", "exec"))
    except SyntaxError:
        return False
