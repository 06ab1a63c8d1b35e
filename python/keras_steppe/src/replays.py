"""Replays the calls of layers, losses, metrics and optimizers that are made outside any trace.

An eager call spends most of its time in Keras's Python code. `steppe._traces.shortcuts` traces
calls that recur, and this module tells it which calls are alike.
"""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from keras.src.backend.common import KerasVariable

from keras_steppe.src import call_state, ranks, scopes
from keras_steppe.src.conversion import host_dtype
from steppe import Tensor, Variable, _engine
from steppe._engine import traces
from steppe._traces.shortcuts import Shortcuts
from steppe._traces.strictness import Refusal

Method = Callable[..., Any]
# Gets a method's object and the dtype of a NumPy argument. Returns the dtype of the tensor that the
# method would make of it, or None if the method might use the array itself.
Conversion = Callable[[Any, np.dtype[Any]], str | None]

_NUMBER_CODES = "?efd" + np.typecodes["AllInteger"]
_ATOMS = frozenset([type(None), bool, int, str])
# In these scopes Keras does not compute with its variables or this backend, so nothing is replayed.
_OTHER_MODES = ("stateless_scope", "symbolic_scope", "in_tf_graph_scope")
# Tensor's own getters, since those of its subclasses are slower.
_shape_of, _dtype_of = (vars(Tensor)[name].fget for name in ("shape", "dtype"))

# The shortcuts of each live object, by its id. They are not stored on the object, because Keras
# saves and copies all its attributes.
_shortcuts: dict[int, dict[Method, Shortcuts]] = {}


class _Thread(threading.local):
    is_off = False


_thread = _Thread()


@contextlib.contextmanager
def switched_off() -> Iterator[None]:
    """Nothing is replayed in this block, so all Python code runs."""
    was_off, _thread.is_off = _thread.is_off, True
    try:
        yield
    finally:
        _thread.is_off = was_off


def replayed(method: Method, convert: Conversion, *, may_run: bool = False) -> Method:
    """Wraps a method so that its recurring calls are replayed from traces.

    A replay records the trace as a few nodes of the graph. With `may_run`, it may run the trace at
    once.
    """
    launch = traces.run_or_record if may_run else traces.record

    @functools.wraps(method)
    def replaying(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _engine.is_tracing() or traces.is_watching():
            return method(self, *args, **kwargs)
        depth, rule = len(scopes.open_scopes()), _engine.promotion_rule()
        try:
            return method(self, *args, **kwargs) if _thread.is_off else serve(self, args, kwargs)
        except KeyboardInterrupt:
            scopes.close_scopes_beyond(depth)
            _engine.set_promotion_rule(rule)
            raise

    def serve(self: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            call = _Call(method, self, (args, kwargs), convert)
        # An object without `super().__init__()` lacks attributes, and Keras's own error says so.
        except (_Unsuited, AttributeError):
            call = None
        if call is None or not (
            replay := _shortcuts_of(self, method).replay_for(call, call.tensors)
        ):
            return method(self, *args, **kwargs)
        result, changes = replay.run(lambda: launch(replay.trace, replay.arguments(call.tensors())))
        if changes is not None:
            call_state.redo(*changes)
        return result

    return replaying


def in_own_dtype(owner: Any, dtype: np.dtype[Any]) -> str | None:
    """The `Conversion` of a loss or metric, which casts arrays to its own or the default dtype."""
    return None if dtype.char == "d" and owner.dtype == "float64" else host_dtype(dtype)


def _shortcuts_of(owner: Any, method: Method) -> Shortcuts:
    if (known := _shortcuts.get(id(owner))) is None:
        known = _shortcuts[id(owner)] = {}
        weakref.finalize(owner, _shortcuts.pop, id(owner), None).atexit = False
    if (found := known.get(method)) is None:
        name = str(getattr(owner, "name", type(owner).__name__))
        found = known[method] = Shortcuts(name, stands_for_eager_code=True)
    return found


class _Unsuited(Exception):
    """No trace can serve the call."""


class _Call:
    """A method's call as a `recording.Request`. Its Python numbers are part of its kind."""

    is_part_of_step = False
    numbers: list[Any] = []  # noqa: RUF012 (It is never changed.)

    def __init__(self, method: Method, owner: Any, given: Any, convert: Conversion) -> None:
        state = call_state.of_thread()
        if any(map(state.get, _OTHER_MODES)) or ranks.are_joined():
            raise _Unsuited
        self._given, self._convert = given, convert
        self.roots: list[Any] = [method, owner]
        # The tensors and arrays among the arguments. `_uncopied` has the dtypes for the arrays that
        # have not been made tensors yet, by their positions in `_values`.
        self._values: list[Any] = []
        self._uncopied: dict[int, str] = {}
        # The position in `_values` of each tensor or array, by its id.
        self._positions: dict[int, int] = {}
        arguments = self._describe(given)
        context = call_state.context_arguments()
        if context and not _ATOMS.issuperset(map(type, context.values())):
            raise _Unsuited
        self.kind: Hashable = (
            arguments,
            None if context is None else tuple(context.items()),
            getattr(state.get("autocast_scope"), "dtype", False),
            _engine.promotion_rule(),
            _engine.config.device(),
        )

    @staticmethod
    def companions(tensor: Tensor) -> dict[str, Any]:
        """The attributes that go with a tensor, such as its mask and a softmax's logits."""
        return dict(vars(tensor))

    def _describe(self, value: Any) -> Hashable:
        kind: Any = type(value)
        if kind is tuple or kind is list:
            return kind, *map(self._describe, value)
        if kind in _ATOMS:
            return kind, value
        if kind is dict:
            return kind, *value, *map(self._describe, value.values())
        if kind is float:
            return value.hex()  # type: ignore[no-any-return]
        if isinstance(value, KerasVariable | Variable):
            self.roots.append(value)
            return kind, id(value)
        if id(value) in self._positions:
            return self._positions[id(value)]
        if isinstance(value, Tensor) and not (value.is_symbolic or value.is_weak):
            self._add(value)
            attributes = self._describe(own) if (own := vars(value)) else None
            return kind, _shape_of(value), _dtype_of(value), attributes
        is_array = kind is np.ndarray and value.dtype.char in _NUMBER_CODES and value.dtype.isnative
        if is_array and (dtype := self._convert(self.roots[1], value.dtype)):
            self._uncopied[len(self._values)] = dtype
            self._add(value)
            return kind, value.shape, dtype
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return kind, *map(self._describe, value)
        raise _Unsuited

    def _add(self, value: Any) -> None:
        self._positions[id(value)] = len(self._values)
        self._values.append(value)

    def tensors(self) -> list[Tensor]:
        """Copies the arrays only now, because a call that is not replayed copies them itself."""
        while self._uncopied:
            position, dtype = self._uncopied.popitem()
            self._values[position] = _engine.copy_argument(self._values[position], dtype)
        return self._values

    def specs(self) -> list[tuple[tuple[int, ...], Any]]:
        return [(_shape_of(x), _dtype_of(x)) for x in self.tensors()]

    def invoke(self, tensors: list[Tensor], numbers: list[Any]) -> Any:
        pairs = zip(self.tensors(), tensors, strict=True)
        stand_ins = [new if type(old) is Tensor else type(old)(new) for old, new in pairs]
        for old, new in zip(self.tensors(), stand_ins, strict=True):
            vars(new).update(self._rebuilt(vars(old), stand_ins))
        args, kwargs = given = self._rebuilt(self._given, stand_ins)
        before = _contents(given)
        method, owner = self.roots[:2]
        with call_state.Changes() as changes:
            result = method(owner, *args, **kwargs)
        if [id(x) for x in _contents(given)] != [id(x) for x in before]:
            raise Refusal
        return result, changes.to_redo()

    def _rebuilt(self, value: Any, stand_ins: list[Tensor]) -> Any:
        if id(value) in self._positions:
            return stand_ins[self._positions[id(value)]]
        if type(value) is dict:
            return {key: self._rebuilt(item, stand_ins) for key, item in value.items()}
        if isinstance(value, tuple | list):
            items = [self._rebuilt(item, stand_ins) for item in value]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return value

    def adapted(self, trace: _engine.Trace) -> _engine.Trace:
        return trace


def _contents(value: Any) -> list[Any]:
    """Every object in a nest of arguments, to find out whether a call has changed the nest."""
    parts = vars(value) if isinstance(value, Tensor) else value
    if isinstance(parts, dict):
        parts = [*parts, *parts.values()]
    inner = parts if isinstance(parts, tuple | list) else ()
    return [value, *(each for part in inner for each in _contents(part)), None]
