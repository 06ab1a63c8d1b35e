"""Passes a function's Python variables into and out of the engine's branches and loops."""

import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import steppe.numpy as xp
from steppe import Tensor, TraceError, _tree
from steppe._traces.values import ABSENT, in_cell
from steppe.tf._conversion import is_tensor, tensor
from steppe.tf._tensor import adopt
from steppe.tf._tensor_array import TensorArray
from steppe.tf.dtypes import as_dtype

Values = dict[str, Any]


class Facts(NamedTuple):
    """What static analysis has found out about an `if`, a `for` or a `while`."""

    assigned: tuple[str, ...]
    # The assigned variables that are read later, and those whose earlier values the statement may
    # read or leave in place.
    live: tuple[str, ...]
    needed: tuple[str, ...]
    # Whether assigning these local variables is the statement's only side effect.
    is_pure: bool
    # Whether its only other side effects are calls of `next`, and no closure defined outside it
    # reads an assigned variable. Its body can then be traced as a function of its own.
    stands_alone: bool


def cells_of(function: Any) -> dict[str, types.CellType]:
    """A function's closure, by name."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def values_in(cells: dict[str, types.CellType]) -> Values:
    """The values of the cells that are bound."""
    return {name: x for name, cell in cells.items() if (x := in_cell(cell)) is not ABSENT}


class Variables:
    """The variables that a statement assigns, reached through the closures of its blocks."""

    def __init__(self, facts: Facts, *blocks: Any) -> None:
        self.assigned, self._live = facts.assigned, facts.live
        if not facts.is_pure:
            raise TraceError("a traced branch or loop cannot change Python's objects")
        cells = {name: cell for block in blocks for name, cell in cells_of(block).items()}
        self._cells = {name: cells[name] for name in self.assigned}
        self.at_start = values_in(self._cells)

    def live(self) -> Values:
        return values_in({name: self._cells[name] for name in self._live})

    def set(self, values: Values) -> None:
        """Assigns `values`, and unbinds the variables that it lacks."""
        for name, cell in self._cells.items():
            cell.cell_contents = values.get(name)
            if name not in values:
                del cell.cell_contents


def for_branch(values: Values) -> Values:
    """The values, with copies of the lists and arrays, which a branch may change in place."""

    def copied(value: Any) -> Any:
        leaves, structure = _tree.flatten(value)
        has_arrays = any(_is_array(x) or _is_numpys(x) for x in leaves)
        if structure is None or not (isinstance(value, list) or has_arrays):
            return value
        return _tree.unflatten(structure, map(_copy_of, leaves))

    return {name: copied(value) for name, value in values.items()}


@dataclass
class _Slot:
    """A leaf that is carried as a tensor. `shape` is None for a TensorArray that has none yet."""

    shape: tuple[int, ...] | None
    dtype: str
    # A number can still take the dtype of a tensor that it meets.
    is_number: bool = field(default=False, compare=False)
    array: TensorArray | None = field(default=None, compare=False)


@dataclass
class _Fixed:
    """A leaf that is the same whichever way the code goes."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Fixed) or type(self.value) is not type(other.value):
            return False
        is_plain = type(self.value) in (bool, int, float, str, bytes)
        return self.value is other.value or (is_plain and self.value == other.value)


_Leaf = _Slot | _Fixed


@dataclass
class Layout:
    """How some variables are nested, and which of their leaves are tensors."""

    forms: dict[str, tuple[_tree.Structure, list[_Leaf]]]

    @classmethod
    def of(cls, values: Values, *, numbers_vary: bool = False) -> "Layout":
        forms = {}
        for name, value in values.items():
            leaves, structure = _tree.flatten(value)
            forms[name] = structure, [_describe(leaf, numbers_vary) for leaf in leaves]
        return cls(forms)

    def joined(self, values: Values, may_lack: Callable[[str], bool]) -> "Layout":
        """A layout that fits `values` too.

        If `may_lack(name)`, a missing variable becomes zeros.
        """
        forms = Layout.of(values).forms | self.forms
        for name, (structure, leaves) in forms.items():
            if name in self.forms and name in values:
                others = _tree.flatten_like(structure, values[name], f"`{name}`")
                pairs = zip(leaves, others, strict=True)
                forms[name] = structure, [_join(name, a, _describe(b, False)) for a, b in pairs]
            elif not may_lack(name):
                raise TraceError(f"`{name}` gets a value in only one branch")
        return Layout(dict(sorted(forms.items())))

    def pack(self, values: Values) -> list[Tensor]:
        packed = []
        for name, (structure, leaves) in sorted(self.forms.items()):
            given = [None] * len(leaves)
            if name in values:
                given = _tree.flatten_like(structure, values[name], f"`{name}`")
            pairs = zip(leaves, given, strict=True)
            packed += [_as_tensor(slot, x) for slot, x in pairs if isinstance(slot, _Slot)]
        return packed

    def unpack(self, tensors: Iterable[Tensor]) -> Values:
        remaining = iter(tensors)

        def value_of(leaf: _Leaf) -> Any:
            if isinstance(leaf, _Fixed):
                return leaf.value
            x = next(remaining)
            if leaf.array is None:
                return adopt(x)
            return leaf.array.copy_here(None if leaf.shape is None else x)

        return {
            name: _tree.unflatten(structure, map(value_of, leaves))
            for name, (structure, leaves) in sorted(self.forms.items())
        }


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, TensorArray)


def _is_numpys(leaf: Any) -> bool:
    """Whether it is a numeric NumPy array, which `+=` in a traced block would change only once."""
    return isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"


def _copy_of(leaf: Any) -> Any:
    if _is_array(leaf):
        return leaf.copy_here()
    return leaf.copy() if _is_numpys(leaf) else leaf


def _is_number(leaf: Any) -> bool:
    return type(leaf) in (bool, int, float) or (isinstance(leaf, Tensor) and leaf.is_weak)


def _describe(leaf: Any, numbers_vary: bool) -> _Leaf:
    if _is_array(leaf):
        return _Slot(leaf.carried_shape(), leaf.dtype.name, array=leaf)
    takes_dtype = _is_number(leaf) or _is_numpys(leaf)
    if isinstance(leaf, Tensor) or (numbers_vary and takes_dtype):
        x = tensor(leaf)
        return _Slot(x.shape, x.dtype.name, takes_dtype)
    return _Fixed(leaf)


def _as_slot(name: str, leaf: _Leaf) -> _Slot:
    if isinstance(leaf, _Slot):
        return leaf
    value = leaf.value
    if not (_is_number(value) or is_tensor(value) or isinstance(value, np.ndarray | np.generic)):
        raise TraceError(f"`{name}` holds a {type(value).__name__} that depends on a tensor")
    x = tensor(value)
    return _Slot(x.shape, x.dtype.name, not is_tensor(value))


def _join(name: str, first: _Leaf, second: _Leaf) -> _Leaf:
    if isinstance(first, _Fixed) and first == second:
        return first
    a, b = _as_slot(name, first), _as_slot(name, second)
    if a.array is not None and b.array is not None:
        if a.array.owes_write != b.array.owes_write:
            raise TraceError(f"`{name}` grows in only some steps")
        if None in (a.shape, b.shape):
            return b if a.shape is None else a
    # Put first the slot whose dtype can hold the other's values.
    a, b = sorted([a, b], key=lambda slot: (slot.is_number, -_kind_order(slot.dtype)))
    fits = a.dtype == b.dtype or (b.is_number and _kind_order(b.dtype) <= _kind_order(a.dtype))
    if not fits or a.shape != b.shape or (a.array is None) != (b.array is None):
        raise TraceError(f"`{name}` changes its shape or its dtype")
    return a


def _kind_order(dtype: str) -> int:
    return 2 if as_dtype(dtype).is_floating else int(as_dtype(dtype).is_integer)


def _as_tensor(slot: _Slot, value: Any) -> Tensor:
    if _is_array(value):
        value = value.carried()
    if value is None:
        return xp.zeros(slot.shape or (), slot.dtype)
    return xp.asarray(tensor(value, slot.dtype), slot.dtype)
