"""A value with holes where a trace's tensors and numbers go."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from steppe import _tree
from steppe._engine import Tensor
from steppe._traces import origins
from steppe._traces.numbers import Number, position_of
from steppe._traces.snapshots import put
from steppe._traces.values import Sort, parts_of, sort_of, traced_tensors_in

# From a replay's outputs, and the values of its arithmetic.
Fill = Callable[[Sequence[Tensor], Sequence[Any]], Any]
# From a tensor to the attributes that go with it.
Companions = Callable[[Tensor], dict[str, Any]]


def template_of(value: Any, outputs: list[Tensor], companions: Companions | None = None) -> Fill:
    """Adds the value's tensors to `outputs`."""
    leaves, structure = _tree.flatten(value)
    fills = [_template_of_leaf(leaf, outputs, companions) for leaf in leaves]
    if leaves and leaves[0] is value:
        return fills[0]
    return lambda *given: _tree.unflatten(structure, [fill(*given) for fill in fills])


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


def _template_of_leaf(leaf: Any, outputs: list[Tensor], companions: Companions | None) -> Fill:
    if type(leaf) is Number:
        position = position_of(leaf)
        return lambda tensors, numbers: numbers[position]
    sort = sort_of(leaf)
    if sort is Sort.TENSOR:
        tensor = _template_of_tensor(leaf, outputs)
        if companions is None or leaf.is_weak or not (attributes := companions(leaf)):
            return tensor
        return _with_attributes(tensor, template_of(attributes, outputs))
    if sort is Sort.ARRAY:
        array = leaf.copy()
        return lambda tensors, numbers: array.copy()
    if type(leaf) is set:
        members = frozenset(leaf)
        return lambda tensors, numbers: set(members)
    if sort is Sort.OBJECT and traced_tensors_in(leaf):
        return _template_of_object(leaf, outputs, companions)
    return lambda tensors, numbers: leaf


def _template_of_tensor(tensor: Tensor, outputs: list[Tensor]) -> Fill:
    position, kind = len(outputs), type(tensor)
    outputs.append(tensor)
    if tensor.is_weak:
        return lambda tensors, numbers: tensors[position].item()
    if kind is not Tensor:
        return lambda tensors, numbers: kind(tensors[position])
    return lambda tensors, numbers: tensors[position]


def _template_of_object(value: Any, outputs: list[Tensor], companions: Companions | None) -> Fill:
    """Such as a data class, of which each replay gets a copy."""
    shell = copy.copy(value)
    parts = (parts_of(value) or {}).items()
    fresh = {key: x for key, x in parts if type(x) in (list, dict, set) or traced_tensors_in(x)}
    for key in fresh:
        put(shell, key, None)
    fills = {key: template_of(part, outputs, companions) for key, part in fresh.items()}

    def fill(tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
        made = copy.copy(shell)
        for key, part in fills.items():
            put(made, key, part(tensors, numbers))
        return made

    return fill
