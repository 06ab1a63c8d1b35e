"""Replaces `return`, `break` and `continue` by flags, which a traced branch can compute."""

import ast
from typing import NamedTuple

from steppe.tf._autograph.names import SCOPES

# The names that rewritten code adds start with this.
PREFIX = "_steppe_"
_RESULT = f"{PREFIX}result"

_JUMPS = (ast.Return, ast.Break, ast.Continue)


class Unsupported(Exception):
    """The function cannot be converted."""


class _Level(NamedTuple):
    """The flags of a function's or a loop's body: to skip the rest of it, and to end the loop."""

    skip: str
    stop: str


def without_jumps(body: list[ast.stmt]) -> tuple[list[ast.stmt], dict[ast.stmt, str]]:
    """The body with one `return` at its end as its only jump, and each loop's stop flag."""
    lowering, top = _Lowering(), _Level(f"{PREFIX}returned", f"{PREFIX}returned")
    lowered = lowering.block([*body, ast.Return()], [top])
    return [_set(top.skip, False), *lowered, ast.Return(load(_RESULT))], lowering.stops


class _Lowering:
    def __init__(self) -> None:
        self.stops: dict[ast.stmt, str] = {}
        self._loops = 0

    def block(self, block: list[ast.stmt], levels: list[_Level]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for position, node in enumerate(block):
            rest = block[position + 1 :] if not _always_leaves([node]) else []
            leaves = _may_leave(node, _JUMPS)
            # The rest then belongs to the other branch, and needs no flag.
            if isinstance(node, ast.If) and _always_leaves(node.body):
                node.orelse, rest = node.orelse + rest, []
            elif isinstance(node, ast.If) and _always_leaves(node.orelse):
                node.body, rest = node.body + rest, []
            done += self._statement(node, levels)
            if leaves:
                return done + _unless(levels[-1].skip, self.block(rest, levels))
        return done

    def _statement(self, node: ast.stmt, levels: list[_Level]) -> list[ast.stmt]:
        match node:
            case ast.Return():
                result = _assign(_RESULT, node.value or ast.Constant(None))
                flags = sorted({flag for level in levels for flag in level})
                return [ast.copy_location(result, node), *(_set(flag, True) for flag in flags)]
            case ast.Break():
                return [_set(flag, True) for flag in levels[-1]]
            case ast.Continue():
                return [_set(levels[-1].skip, True)]
            case ast.If():
                node.body, node.orelse = (self.block(x, levels) for x in (node.body, node.orelse))
            case ast.With():
                node.body = self.block(node.body, levels)
            case ast.While() | ast.For():
                return self._loop(node, levels)
            case _ if _may_leave(node, _JUMPS):
                raise Unsupported
        return [node]

    def _loop(self, loop: ast.While | ast.For, levels: list[_Level]) -> list[ast.stmt]:
        self._loops += 1
        own = _Level(f"{PREFIX}skip{self._loops}", f"{PREFIX}stop{self._loops}")
        if any(_may_leave(node, (ast.Return, ast.Break)) for node in loop.body):
            self.stops[loop] = own.stop
        loop.body = [_set(own.skip, False), *self.block(loop.body, [*levels, own])]
        otherwise, loop.orelse = self.block(loop.orelse, levels), []
        return [_set(own.stop, False), loop, *_unless(own.stop, otherwise)]


def _may_leave(node: ast.AST, kinds: tuple[type, ...]) -> bool:
    if isinstance(node, ast.While | ast.For):
        returns = any(_may_leave(each, (ast.Return,)) for each in node.body)
        return returns or any(_may_leave(each, kinds) for each in node.orelse)
    children = () if isinstance(node, SCOPES) else ast.iter_child_nodes(node)
    return isinstance(node, kinds) or any(_may_leave(each, kinds) for each in children)


def _always_leaves(block: list[ast.stmt]) -> bool:
    return any(
        isinstance(node, _JUMPS)
        or (isinstance(node, ast.If) and _always_leaves(node.body) and _always_leaves(node.orelse))
        for node in block
    )


def _unless(flag: str, block: list[ast.stmt]) -> list[ast.stmt]:
    return [ast.If(load(flag), [_set(flag, True)], block)] if block else []


def load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _assign(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name, ast.Store())], value)


def _set(flag: str, value: bool) -> ast.stmt:
    return _assign(flag, ast.Constant(value))
