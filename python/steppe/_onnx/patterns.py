"""Matches nodes against patterns, looking through the broadcasts of element-wise operands.

A pattern is a name, which stands for the same node wherever it occurs; a number; or a tuple of an
op and patterns for its operands. "name:op" also names that op's node.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from steppe._onnx.graph import Node, number_in, unbroadcast

Found = dict[str, Node]

_NOT_ELEMENTWISE = ("dot", "reduce", "reshape", "transpose", "windows")


def match(node: Node, pattern: Any) -> Found | None:
    return next(matches(node, pattern, {}), None)


def matches(node: Node, pattern: Any, found: Found) -> Iterator[Found]:
    node = unbroadcast(node)
    if isinstance(pattern, str):
        known = found.get(pattern, node)
        if known is node or (number_in(node) is not None and number_in(node) == number_in(known)):
            yield found | {pattern: node}
    elif isinstance(pattern, tuple):
        name, _, op = pattern[0].rpartition(":")
        if node.op != op or len(node.inputs) != len(pattern) - 1:
            return
        if op in _NOT_ELEMENTWISE and any(x.op == "broadcast" for x in node.inputs):
            return
        for named in matches(node, name, found) if name else [found]:
            yield from _all_match(node.inputs, pattern[1:], named)
            if op in ("add", "multiply", "maximum", "minimum"):
                yield from _all_match(node.inputs[::-1], pattern[1:], named)
    elif (number := number_in(node)) is not None and math.isclose(number, pattern, rel_tol=2e-7):
        yield found


def _all_match(nodes: Sequence[Node], patterns: Sequence[Any], found: Found) -> Iterator[Found]:
    if not nodes:
        yield found
        return
    for more in matches(nodes[0], patterns[0], found):
        yield from _all_match(nodes[1:], patterns[1:], more)
