"""Recording a Python function once, and replaying it."""

import functools
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from steppe import _engine, _locks, _pickling, _tree
from steppe._call import Call
from steppe._engine import Tensor, TraceError, xp
from steppe._retracing import note_trace
from steppe._untraced import SetUpNeeded, warn_untraced

P = ParamSpec("P")
R = TypeVar("R")

_MAX_TRACES = 256
# Guards every function's caches. It is never held while tracing.
_lock = _locks.fork_safe_lock()


def evaluate(*nests: Any) -> None:
    """Computes the tensors in these nests, and all pending assignments, as one program."""
    _engine.evaluate([leaf for leaf in _tree.flatten(nests)[0] if isinstance(leaf, Tensor)])


class _Recording:
    """A function's trace, with the numbers at the positions `run_time` as inputs."""

    def __init__(self, fn: Callable[..., Any], call: Call, run_time: frozenset[int]) -> None:
        self.run_time = run_time
        self._inputs = [*call.tensors, *sorted(run_time)]
        self._results: list[Any] = []
        self._structure: _tree.Structure = None
        # The position of each result that is computed, and whether it is a Python number.
        self._outputs: list[tuple[int, bool]] = []

        def flat(tensors: list[Tensor]) -> list[Tensor]:
            leaves = list(call.leaves)
            for position, tensor in zip(self._inputs, tensors, strict=True):
                leaves[position] = _engine.as_number(tensor) if position in run_time else tensor
            args, kwargs = _tree.unflatten(call.structure, leaves)
            results, self._structure = _tree.flatten(fn(*args, **kwargs))
            self._results = [None if isinstance(leaf, Tensor) else leaf for leaf in results]
            self._outputs = [
                (i, leaf.is_weak) for i, leaf in enumerate(results) if isinstance(leaf, Tensor)
            ]
            return [results[i] for i, _ in self._outputs]

        inputs = [xp.asarray(call.leaves[position]) for position in self._inputs]
        specs = [(tensor.shape, tensor.dtype) for tensor in inputs]
        self.trace = _engine.Trace(flat, specs, _name_of(fn))

    def replay(self, call: Call) -> Any:
        results = list(self._results)
        outputs = self.trace([call.leaves[position] for position in self._inputs])
        for (position, is_number), tensor in zip(self._outputs, outputs, strict=True):
            results[position] = tensor.item() if is_number else tensor
        return _tree.unflatten(self._structure, results)


@dataclass
class _History:
    """What is known about the calls of one kind, which differ at most in their numbers."""

    first_numbers: dict[int, Hashable]
    # Keeps the identities in the kind valid: weak references, or the objects that allow none.
    anchors: list[Any]
    run_time: frozenset[int] = frozenset()
    # The numbers whose values the function needs.
    specialised: set[int] = field(default_factory=set)
    made_variables: set[Hashable] = field(default_factory=set)
    # Whether the function needs a tensor's value, and whether it has had its one call to set up.
    untraced: bool = False
    set_up: bool = False


class _EndlessVariables(TraceError):
    """Running untraced would hide this mistake."""


class Function(Generic[P, R]):
    """A function that is traced for each kind of call and then replayed. See `function`."""

    def __init__(self, fn: Callable[P, R], max_traces: int = _MAX_TRACES) -> None:
        if max_traces < 1:
            raise ValueError(f"function: max_traces must be at least 1, but is {max_traces}")
        # A callable object's own attributes stay with it.
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._max_traces = max_traces
        # Both are in order of last use.
        self._histories: OrderedDict[Hashable, _History] = OrderedDict()
        self._recordings: OrderedDict[Hashable, _Recording] = OrderedDict()
        self._last_traced: Hashable = None
        self._warned = False

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated definition is pickled by its name, and any other without its traces."""
        return _pickling.reduce_decorated(self, self._fn, Function, self._max_traces)

    @functools.cached_property
    def _undecorated(self) -> Callable[P, R]:
        return _pickling.nameable_twin(self, self._fn)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if _engine.is_tracing():
            return self._fn(*args, **kwargs)
        call = Call(args, kwargs)
        if call.symbolic:
            return self._fn(*args, **kwargs)
        recording = self._recording_if_traceable(call)
        if recording is None:
            return self._run_untraced(call)
        if recording.trace.made_variables:  # It may hold set-up work, so it runs only once.
            with _lock:
                self._recordings.pop(call.key(recording.run_time), None)
        result: R = recording.replay(call)
        return result

    def peak_bytes(self, *args: P.args, **kwargs: P.kwargs) -> int:
        """The most memory that this call would take, with its variables and arguments.

        It traces and compiles, but runs nothing. Raises MemoryError as the call itself would.
        """
        call = Call(args, kwargs)
        return self._recording_for(call, self._history_of(call)).trace.peak_bytes()

    def _recording_if_traceable(self, call: Call) -> _Recording | None:
        """An abandoned trace has changed no variable, so the call can start again."""
        history = self._history_of(call)
        if history.untraced:
            return None
        try:
            return self._recording_for(call, history)
        except _EndlessVariables:
            raise
        except TraceError as error:
            history.untraced = history.set_up or not isinstance(error, SetUpNeeded)
            history.set_up = True
            if history.untraced and not self._warned:
                self._warned = True
                warn_untraced("The function", _name_of(self._fn), error)
            return None

    def _run_untraced(self, call: Call) -> R:
        args, kwargs = _tree.unflatten(call.structure, call.leaves)
        result = self._fn(*args, **kwargs)
        evaluate(result)
        return result

    def _history_of(self, call: Call) -> _History:
        return self._recall(self._histories, call.kind) or self._start_history(call)

    def _recording_for(self, call: Call, history: _History) -> _Recording:
        recording = self._recall(self._recordings, call.key(history.run_time))
        return recording or self._record(call, history)

    def _record(self, call: Call, history: _History) -> _Recording:
        note_trace(_name_of(self._fn), self._fn, call, self._last_traced)
        changed = {i for i, value in call.numbers.items() if value != history.first_numbers[i]}
        wanted = history.run_time | (changed - history.specialised)
        recording = self._most_general_recording(call, wanted)
        history.run_time = recording.run_time
        history.specialised |= wanted - recording.run_time
        key = self._last_traced = call.key(recording.run_time)
        if not recording.trace.made_variables:
            history.made_variables.discard(key)
        elif key in history.made_variables:
            raise _EndlessVariables(
                f"function: {_name_of(self._fn)} makes new variables on every call: make them "
                "outside it, or on its first call only"
            )
        else:
            history.made_variables.add(key)
        self._remember(self._recordings, key, recording)
        return recording

    def _most_general_recording(self, call: Call, wanted: frozenset[int]) -> _Recording:
        """Makes run-time inputs of as many of the `wanted` numbers as the function allows."""

        def attempt(run_time: frozenset[int]) -> _Recording | None:
            try:
                return _Recording(self._fn, call, run_time)
            except Exception:
                return None

        if wanted and (recording := attempt(wanted)):
            return recording
        # What this one raises is the function's own error.
        best = _Recording(self._fn, call, frozenset())
        for position in sorted(wanted):
            if (more := best.run_time | {position}) != wanted:
                best = attempt(more) or best
        return best

    def _start_history(self, call: Call) -> _History:
        owner, kind = weakref.ref(self), call.kind

        def forget(_: object) -> None:
            if function := owner():
                function._forget(kind)

        history = _History(call.numbers, [_anchor(item, forget) for item in call.objects])
        for evicted in self._remember(self._histories, kind, history):
            self._forget(evicted)
        return history

    def _forget(self, kind: Hashable) -> None:
        with _lock:
            self._histories.pop(kind, None)
            keys: list[Any] = list(self._recordings)
            for key in keys:
                if key[0] == kind:
                    self._recordings.pop(key, None)

    def _recall(self, cache: OrderedDict[Hashable, Any], key: Hashable) -> Any:
        with _lock:
            if (entry := cache.get(key)) is not None:
                cache.move_to_end(key)
            return entry

    def _remember(self, cache: OrderedDict[Hashable, Any], key: Hashable, entry: Any) -> list[Any]:
        """Gives the keys that made way."""
        with _lock:
            cache[key] = entry
            return [cache.popitem(last=False)[0] for _ in range(len(cache) - self._max_traces)]


def _name_of(fn: Callable[..., Any]) -> str:
    return str(getattr(fn, "__name__", type(fn).__name__))


def _anchor(item: Any, on_death: Callable[[Any], None]) -> Any:
    try:
        return weakref.ref(item, on_death)
    except TypeError:
        return item


@overload
def function(fn: Callable[P, R], *, max_traces: int = ...) -> Function[P, R]: ...
@overload
def function(*, max_traces: int = ...) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(fn: Callable[..., Any] | None = None, *, max_traces: int = _MAX_TRACES) -> Any:
    """Decorates `fn` so that it is recorded once and replayed. That saves Python's time only.

    A trace serves the calls with the same nesting, shapes and dtypes, and the same other objects.
    A Python number that changes between calls becomes a run-time input, unless `fn` needs its
    value for a shape or a branch. If `fn` needs a tensor's value, it runs untraced, with one
    warning. The `max_traces` traces used last are kept.
    """
    if fn is None:
        return functools.partial(Function, max_traces=max_traces)
    return Function(fn, max_traces)
