"""The objects that a checkpoint reaches. As in TensorFlow, they are known by their paths."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras.src.optimizers.base_optimizer import BaseOptimizer

from keras_steppe.src.variable import Variable as KerasVariable
from steppe.tf._module import Module
from steppe.tf.data import _iterator
from steppe.typing import Array

_OWNERS = (Module, keras.Layer, keras.Metric, keras.random.SeedGenerator, BaseOptimizer)
# Keras also lists an object's parts in these. A part is saved here only if it has no other name.
_LISTS = frozenset(
    "_layers _metrics _non_trainable_variables _seed_generators _trainable_variables "
    "_variables".split()
)
# These attributes lead to objects that are not owned, or that are rebuilt.
_PASSED_OVER = frozenset(
    "_compile_loss _compile_metrics _functional _inbound_nodes _loss_tracker _nodes "
    "_nodes_by_depth _operations_by_depth _outbound_nodes".split()
)
_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


@dataclass
class Node:
    children: dict[str, int] = field(default_factory=dict)
    # For a variable or an iterator, the key of its value.
    key: str | None = None


@dataclass
class Saved:
    """The first node is the root."""

    nodes: list[Node]
    values: dict[str, Array]


def is_variable(x: Any) -> bool:
    return isinstance(x, KerasVariable)


def is_iterator(x: Any) -> bool:
    return isinstance(x, _iterator.Iterator)


def is_owner(x: Any) -> bool:
    return isinstance(x, _OWNERS)


def can_hold_state(x: Any) -> bool:
    if isinstance(x, list | tuple | dict):
        return any(map(can_hold_state, x.values() if isinstance(x, dict) else x))
    return is_variable(x) or is_owner(x) or is_iterator(x)


def children(x: Any) -> dict[str, Any]:
    if isinstance(x, list | tuple):
        named: dict[Any, Any] = dict(zip(getattr(x, "_fields", range(len(x))), x, strict=True))
    elif isinstance(x, dict):
        named = x
    elif is_variable(x) or is_iterator(x):
        named = {}
    else:
        named = {name: part for name, part in vars(x).items() if name not in _PASSED_OVER}
        if isinstance(x, keras.Sequential):  # Building one puts an input before its layers.
            named["_layers"] = []
            named["layers"] = x.layers
        elif (root := getattr(x, "_root_object", None)) is not None:
            del named["_root_object"]
            named = children(root) | named
    return {str(name): part for name, part in named.items() if can_hold_state(part)}


def snapshot(root: Any) -> Saved:
    saved, numbers = Saved([Node()], {}), {id(root): 0}
    # This list also keeps the objects alive, so that their ids in `numbers` stay valid.
    found = [(root, "")]
    for number, (x, path) in enumerate(found):
        node = saved.nodes[number]
        if is_variable(x) and x._state is not None:
            node.key = path.lstrip("/") + _SUFFIX
            saved.values[node.key] = np.asarray(x._state.value())
        elif is_iterator(x):
            node.key = path.lstrip("/") + "/.ATTRIBUTES/POSITION"
            saved.values[node.key] = np.array(x._place(), "uint64")
        for name, part in _unless_listed_twice(x).items():
            if id(part) not in numbers:
                numbers[id(part)] = len(found)
                found.append((part, f"{path}/{name.replace('.', '..').replace('/', '.S')}"))
                saved.nodes.append(Node())
            node.children[name] = numbers[id(part)]
    return saved


def _unless_listed_twice(x: Any) -> dict[str, Any]:
    parts = children(x)
    if not is_owner(x):
        return parts
    if isinstance(x, BaseOptimizer):  # The model owns the trained variables.
        parts.pop("_trainable_variables", None)
    named = {id(leaf) for name in parts.keys() - _LISTS for leaf in _leaves(parts[name])}
    for name in parts.keys() & _LISTS:
        if isinstance(parts[name], list) and not isinstance(x, Module):
            parts[name] = [None if id(item) in named else item for item in parts[name]]
    return parts


def _leaves(x: Any) -> Iterator[Any]:
    if isinstance(x, list | tuple | dict):
        for part in children(x).values():
            yield from _leaves(part)
    else:
        yield x


def variables_under(root: Any) -> list[Any]:
    found, seen = [root], {id(root)}
    for x in found:
        new = {id(part): part for part in children(x).values() if id(part) not in seen}
        seen.update(new)
        found += new.values()
    return [x for x in found if is_variable(x)]
