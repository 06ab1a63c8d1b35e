"""Templates: Python values with holes, which a replay fills with its tensors and numbers."""

import copy
import threading
from collections.abc import Callable, Sequence
from typing import Any

from steppe import _tree
from steppe._engine import Tensor
from steppe._traces import origins
from steppe._traces.numbers import Number, position_of
from steppe._traces.snapshots import put
from steppe._traces.values import Category, category_of, parts_of, traced_tensors_in

# A template. It takes a replay's outputs and the values of its `Arithmetic`.
Fill = Callable[[Sequence[Tensor], Sequence[Any]], Any]
# From a tensor to the attributes that go with it.
Companions = Callable[[Tensor], dict[str, Any]]


class Templates:
    """Makes the templates of one call's result and stores."""

    def __init__(self, companions: Companions | None, is_old: Callable[[Any], bool]) -> None:
        # The tensors in all the templates so far, which become the trace's outputs.
        self.outputs: list[Tensor] = []
        self._companions, self._is_old = companions, is_old
        # For cycles: by id, the objects that enclose the current value, as their unfinished copies.
        self._owners: dict[int, Fill] = {}

    def of(self, value: Any, *, with_companions: bool = True) -> Fill:
        leaves, structure = _tree.flatten(value)
        fills = [self._of_leaf(leaf, with_companions) for leaf in leaves]
        if leaves and leaves[0] is value:
            return fills[0]
        return lambda tensors, numbers: _tree.unflatten(
            structure, [fill(tensors, numbers) for fill in fills]
        )

    def _of_leaf(self, leaf: Any, with_companions: bool) -> Fill:
        if type(leaf) is Number:
            position = position_of(leaf)
            return lambda tensors, numbers: numbers[position]
        category = category_of(leaf)
        if category is Category.TENSOR:
            tensor = _template_of_tensor(leaf, self.outputs)
            companions = self._companions if with_companions and not leaf.is_weak else None
            if companions is None or not (attributes := companions(leaf)):
                return tensor
            return _with_attributes(tensor, self.of(attributes, with_companions=False))
        if category is Category.ARRAY:
            array = leaf.copy()
            return lambda tensors, numbers: array.copy()
        if type(leaf) is set:
            members = frozenset(leaf)
            return lambda tensors, numbers: set(members)
        if id(leaf) in self._owners:
            return self._owners[id(leaf)]
        is_only_referred_to = bool(self._owners) and self._is_old(leaf)
        if category is Category.OBJECT and not is_only_referred_to and traced_tensors_in(leaf):
            return self._of_object(leaf)
        return lambda tensors, numbers: leaf

    def _of_object(self, value: Any) -> Fill:
        """The template of an object that holds tensors, such as a data class. Replays copy it."""
        shell, unfinished = copy.copy(value), threading.local()
        parts = (parts_of(value) or {}).items()
        fresh = {key: x for key, x in parts if type(x) in (list, dict, set) or traced_tensors_in(x)}
        for key in fresh:
            put(shell, key, None)
        self._owners[id(value)] = lambda tensors, numbers: unfinished.copy
        fills = {key: self.of(part) for key, part in fresh.items()}
        del self._owners[id(value)]

        def fill(tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
            made = unfinished.copy = copy.copy(shell)
            for key, part in fills.items():
                put(made, key, part(tensors, numbers))
            del unfinished.copy
            return made

        return fill


def is_faithful(value: Any, is_old: Callable[[Any], bool]) -> bool:
    """Whether a template of `value` gives what running the code again would give.

    Templates cannot look into closures or libraries' objects, and share any object without tensors.
    """
    visited: set[int] = set()
    waiting = [value]
    while waiting:
        value = waiting.pop()
        category, kind = category_of(value), type(value)
        if (
            category in (Category.ATOM, Category.TENSOR, Category.ARRAY)
            or kind is set
            or id(value) in visited
        ):
            continue
        visited.add(id(value))
        is_nest = category in (Category.DICT, Category.SEQUENCE)
        if _is_own_record(kind) or (is_old(value) and not is_nest):
            continue
        if is_nest:
            is_copied = _tree.rebuildable_type(value) is kind or is_old(value)
            is_copied |= origins.is_library_module(kind.__module__)
        else:
            is_copied = category is Category.OBJECT and bool(traced_tensors_in(value))
        if not is_copied:
            return False
        waiting += (parts_of(value) or {}).values()
    return True


def _is_own_record(kind: type) -> bool:
    """steppe's own frozen data classes hold no tensors, so replays may share them."""
    is_frozen = getattr(vars(kind).get("__dataclass_params__"), "frozen", False)
    return is_frozen and origins.is_own_module(kind.__module__)


def companions_of(value: Any) -> dict[str, Tensor]:
    if not isinstance(value, Tensor) or type(value) is Number or not (own := vars(value)):
        return {}
    return {name: own[name] for name in origins.companions if isinstance(own.get(name), Tensor)}


def _with_attributes(tensor: Fill, attributes: Fill) -> Fill:
    def fill(*given: Any) -> Any:
        made: Tensor = tensor(*given)
        vars(made).update(attributes(*given))
        return made

    return fill


def _template_of_tensor(tensor: Tensor, outputs: list[Tensor]) -> Fill:
    position, kind = len(outputs), type(tensor)
    outputs.append(tensor)
    if tensor.is_weak:
        return lambda tensors, numbers: tensors[position].item()
    if kind is not Tensor:
        return lambda tensors, numbers: kind(tensors[position])
    return lambda tensors, numbers: tensors[position]
