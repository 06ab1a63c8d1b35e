"""A call of a `Function` as a request to the trace cache."""

from collections.abc import Callable, Hashable
from operator import is_
from typing import Any

import numpy as np

from steppe import _engine, _retracing, _tree
from steppe._engine import Tensor
from steppe._strings import holds_strings
from steppe._traces import origins
from steppe._traces.cache import ChangesArguments
from steppe._traces.template import companions_of

# Functions that return thread-local state which affects a trace, such as Keras's autocast scope.
# Their results are part of a call's kind. If one returns INLINE, the function is called directly.
contexts: list[Callable[[], Hashable]] = []
INLINE = "inline"

# These bypass the properties of subclasses such as `tf.Tensor`, which are slower.
_shape_of, _dtype_of = (vars(Tensor)[name].fget for name in ("shape", "dtype"))


class Call:
    """One call's arguments, sorted into tensors, numbers and what a trace is specialised on."""

    is_part_of_step = True
    companions = staticmethod(companions_of)

    def __init__(
        self,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        repeats_effects: bool,
    ) -> None:
        self._fn, self._given, self._repeats_effects = fn, (args, kwargs), repeats_effects
        self._leaves, self._structure = _tree.flatten(self._given)
        self._tensor_positions: list[int] = []
        self._number_positions: list[int] = []
        # For each companion, such as a mask: its tensor's position, its attribute's name and its
        # value.
        self._companions: list[tuple[int, str, Tensor]] = []
        self.numbers: list[Any] = []
        self.roots: list[Any] = [fn]
        context = tuple([each() for each in contexts])
        self.is_inlined = INLINE in context
        leaf_kinds = tuple(map(self._classify, range(len(self._leaves))))
        # The promotion rule decides dtypes in the trace, and differs inside a Keras layer.
        self.kind: Any = (self._structure, leaf_kinds, _engine.promotion_rule(), context)

    def _classify(self, position: int) -> Hashable:
        """Files one leaf of the arguments, and returns its part of the call's kind."""
        leaf = self._leaves[position]
        kind: Any = type(leaf)
        if kind is float or kind is int:
            self._number_positions.append(position)
            self.numbers.append(leaf)
            return "float" if kind is float else "int"
        is_tensor = isinstance(leaf, Tensor)
        if not is_tensor and not isinstance(leaf, str | bytes) and holds_strings(leaf):
            self.is_inlined = True
            return "strings"
        if not is_tensor and _is_tensor_argument(leaf):
            leaf = self._leaves[position] = _engine.copy_argument(leaf)
            is_tensor = True
        if is_tensor:
            self._tensor_positions.append(position)
            self.is_inlined |= leaf.is_symbolic
            spec = _shape_of(leaf), _dtype_of(leaf)
            if not origins.companions or not (companions := companions_of(leaf)):
                return spec
            self._companions += [(position, *each) for each in companions.items()]
            return *spec, *[(k, x.shape, x.dtype) for k, x in companions.items()]
        if kind is not bool and kind is not str:
            self.roots.append(leaf)
        return (kind, leaf) if _has_value_equality(leaf) else ("object", id(leaf))

    @property
    def family(self) -> Hashable:
        structure, leaf_kinds, *context = self.kind
        kinds = list(leaf_kinds)
        for position in self._tensor_positions:
            kinds[position] = tuple(name for name, *_ in kinds[position][2:])
        return structure, tuple(kinds), *context

    def tensors(self) -> list[Tensor]:
        tensors = [self._leaves[position] for position in self._tensor_positions]
        return (
            tensors + [tensor for _, _, tensor in self._companions] if self._companions else tensors
        )

    def specs(self) -> list[tuple[tuple[int, ...], Any]]:
        return [(tensor.shape, tensor.dtype) for tensor in self.tensors()]

    def invoke(self, tensors: list[Tensor], numbers: list[Any]) -> Any:
        leaves, count = list(self._leaves), len(self._tensor_positions)
        positions = self._tensor_positions + self._number_positions
        for position, value in zip(positions, tensors[:count] + numbers, strict=True):
            leaves[position] = value
        for (position, name, _), tensor in zip(self._companions, tensors[count:], strict=True):
            setattr(leaves[position], name, tensor)
        args, kwargs = _tree.unflatten(self._structure, leaves)
        result = self._fn(*args, **kwargs)
        if self._repeats_effects and not _is_nest_of((args, kwargs), leaves, self._structure):
            raise ChangesArguments
        return result

    def run_untraced(self) -> Any:
        """Runs the function as one atomic step, with arrays turned into tensors as in a trace.

        A list or a dict without arrays is passed as it is. One with arrays is passed as a copy, and
        changes to that copy are written back.
        """
        args, kwargs = _tree.unflatten(self._structure, self._leaves)
        pairs = list(zip(_arguments(*self._given), _arguments(args, kwargs), strict=True))
        chosen = [own if _is_nest_of(own, *_tree.flatten(copy)) else copy for own, copy in pairs]
        before = [_tree.flatten(each) for each in chosen]

        named = dict(zip(kwargs, chosen[len(args) :], strict=True))
        result = _engine.atomically(lambda: self._fn(*chosen[: len(args)], **named))
        _engine.evaluate([x for x in _tree.flatten(result)[0] if isinstance(x, Tensor)])
        for (own, _), used, flat in zip(pairs, chosen, before, strict=True):
            if self._repeats_effects and used is not own and not _is_nest_of(used, *flat):
                _copy_into(own, used)
        return result

    def adapted(self, trace: _engine.Trace) -> _engine.Trace:
        return trace

    def explain(self, previous: Any, previous_numbers: list[Any]) -> tuple[str, str]:
        olds = dict(zip(self._number_positions, previous_numbers, strict=False))
        changed = [position for position, old in olds.items() if old != self._leaves[position]]
        return _retracing.reason(self._fn, self.kind, previous, changed)


def _arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return [*args, *kwargs.values()]


def _is_nest_of(nest: Any, leaves: list[Any], structure: _tree.Structure) -> bool:
    """Whether `nest` has this structure and these very leaves."""
    own_leaves, own_structure = _tree.flatten(nest)
    return bool(own_structure == structure) and all(map(is_, own_leaves, leaves))


def _copy_into(container: Any, source: Any) -> None:
    if isinstance(container, list):
        container[:] = source
    elif isinstance(container, dict):
        container.clear()
        container.update(source)


def _is_tensor_argument(leaf: Any) -> bool:
    if isinstance(leaf, type | str | bytes) or hasattr(leaf, "__steppe_variable__"):
        return False
    if isinstance(leaf, np.ndarray | np.generic):
        return True
    return hasattr(leaf, "__steppe_tensor__") or hasattr(leaf, "__array__")


def _has_value_equality(leaf: Any) -> bool:
    kind: Any = type(leaf)
    if kind.__eq__ is object.__eq__ or hasattr(leaf, "__steppe_variable__"):
        return False
    try:
        hash(leaf)
    except TypeError:
        return False
    return True
