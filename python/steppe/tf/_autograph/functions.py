"""Makes the converted copy of a function, from its source."""

import __future__

import ast
import linecache
import types
import weakref
from collections.abc import Iterator
from typing import Any

from steppe._traces import origins
from steppe.tf._autograph.carries import cells_of
from steppe.tf._autograph.jumps import PREFIX, Unsupported
from steppe.tf._autograph.statements import RUNTIME, rewrite

_NAME = f"{PREFIX}converted"
# By the original code. The value is None if that cannot be converted.
_converted: weakref.WeakKeyDictionary[types.CodeType, types.CodeType | None] = (
    weakref.WeakKeyDictionary()
)


def converted_copy(function: types.FunctionType, runtime: types.ModuleType) -> types.FunctionType:
    """A converted copy with the same globals, closure and defaults, or else `function` itself."""
    code = function.__code__
    if code not in _converted:
        _converted[code] = None if RUNTIME in code.co_freevars else _rewritten(code)
    if (converted := _converted[code]) is None:
        return function
    cells = cells_of(function)
    cells[RUNTIME] = types.CellType(runtime)
    closure = tuple(cells[name] for name in converted.co_freevars)
    made = types.FunctionType(converted, function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _rewritten(code: types.CodeType) -> types.CodeType | None:
    if (found := _definition(code)) is None:
        return None
    node, owner = found
    # The code is compiled inside a function whose parameters are its free variables, so that they
    # stay free, and inside a class of the original's name, so that private names mangle alike.
    module: Any = ast.parse(
        f"class {owner or '_'}:\n"
        f" def shell({', '.join([RUNTIME, *code.co_freevars])}):\n"
        f"  def {_NAME}(): pass"
    )
    shell = module.body[0].body[0]
    inner = ast.copy_location(shell.body[0], node)
    inner.args = node.args
    inner.body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    try:
        shell.body = [rewrite(inner)]
    except Unsupported:
        return None
    compiled = _compile(ast.fix_missing_locations(module), code)
    converted = next(each for each in _all_code(compiled) if each.co_name == _NAME)
    converted = converted.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    origins.originals[converted] = code.replace()  # A copy, so that the weak entries can die.
    return converted


def _definition(code: types.CodeType) -> tuple[ast.FunctionDef | ast.Lambda, str | None] | None:
    """The code's syntax tree and its class's name, or None unless the source still matches."""
    try:
        module = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    found = [each for each in _functions(module, None) if _may_be(each[0], code)]
    if len(found) != 1:
        return None
    # A notebook compiles each statement on its own, which gives other bytecode.
    units = [module, *(ast.Module([x], []) for x in module.body if found[0][0] in ast.walk(x))]
    return found[0] if any(code in _all_code(_compile(x, code)) for x in units) else None


def _may_be(node: ast.FunctionDef | ast.Lambda, code: types.CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    # Several lambdas on one line are told apart by their columns.
    start = node.body.lineno, node.body.col_offset
    end = node.body.end_lineno or 0, node.body.end_col_offset or 0
    places = [(line or 0, column or 0) for line, _, column, _ in code.co_positions()]
    return any(start <= place < end for place in places)


def _functions(
    node: ast.AST, owner: str | None
) -> Iterator[tuple[ast.FunctionDef | ast.Lambda, str | None]]:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        yield node, owner
    for child in ast.iter_child_nodes(node):
        yield from _functions(child, node.name if isinstance(node, ast.ClassDef) else owner)


def _compile(module: ast.Module, like: types.CodeType) -> types.CodeType:
    flags = like.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    compiled: types.CodeType = compile(module, like.co_filename, "exec", flags, dont_inherit=True)
    return compiled


def _all_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _all_code(constant)
