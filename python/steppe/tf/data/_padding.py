"""The arguments of `padded_batch`."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from steppe import _tree
from steppe.tf._probing import probe
from steppe.tf._shape import map_specs
from steppe.tf.data import _elements
from steppe.tf.data._elements import Element


def padded(padded_shapes: Any, padding_values: Any, group: Sequence[Element]) -> Element:
    shapes, values = (_per_leaf(x, group[0]) for x in (padded_shapes, padding_values))
    if probe.is_stretched:  # The axes that are padded to the longest vary.
        group = [_with_free_axes_longer(group[0], shapes)] * len(group)
    return _elements.padded(group, [_lengths(shape) for shape in shapes], values)


def _per_leaf(given: Any, element: Element) -> list[Any]:
    """From one value for all leaves, or a nest that has one for each."""
    nest = _tree.unflatten(*element)
    if not isinstance(nest, tuple | dict) or not isinstance(given, tuple | list | dict):
        return [given] * len(element[1])
    found: list[Any] = []
    map_specs(lambda _, value: found.append(value), nest, given, "padded_batch")
    return found


def _lengths(shape: Any) -> list[int | None] | None:
    if shape is None:
        return None
    lengths = shape if np.ndim(shape) else [shape]
    return [None if n is None or n == -1 else operator.index(n) for n in lengths]


def _with_free_axes_longer(element: Element, shapes: Sequence[Any]) -> Element:
    """Lengthens the axes that are padded to the longest, and cuts the others to fit."""
    leaves = []
    for x, shape in zip(element[1], map(_lengths, shapes), strict=True):
        wanted = zip(x.shape, shape or [None] * x.ndim, strict=True)
        leaves.append(np.resize(x, [own + 1 if n is None else min(own, n) for own, n in wanted]))
    return element[0], leaves
