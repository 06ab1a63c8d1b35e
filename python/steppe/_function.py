"""Recording a Python function once, and replaying it."""

import functools
import types
from collections.abc import Callable
from typing import Any, ClassVar, Generic, ParamSpec, Self, TypeVar, overload

from steppe import _engine, _pickling, _tree
from steppe._call import Call
from steppe._engine import Tensor, traces
from steppe._traces.cache import TraceCache
from steppe._untraced import Reporter

P = ParamSpec("P")
R = TypeVar("R")

_MAX_TRACES = 256


def evaluate(*nests: Any) -> None:
    """Computes the tensors in these nests, and all pending assignments, as one program."""
    _engine.evaluate([leaf for leaf in _tree.flatten(nests)[0] if isinstance(leaf, Tensor)])


class Function(Generic[P, R]):
    """A function that is traced for each kind of call and then replayed. See `function`."""

    # Whether Python's side effects happen on every call, even those that change no result.
    _repeats_effects: ClassVar[bool] = True
    _warns: ClassVar[bool] = True

    def __init__(self, fn: Callable[P, R], max_traces: int = _MAX_TRACES) -> None:
        if max_traces < 1:
            raise ValueError(f"function: max_traces must be at least 1, but is {max_traces}")
        # A callable object's own attributes stay with it.
        functools.update_wrapper(self, fn, updated=())
        self._fn = fn
        self._max_traces = max_traces
        self._trace_cache = TraceCache(
            str(getattr(fn, "__name__", type(fn).__name__)),
            max_traces,
            Reporter("The function", quiet=not self._warns),
            repeats_effects=self._repeats_effects,
        )

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated definition is pickled by its name, and any other without its traces."""
        return _pickling.reduce_decorated(self, self._fn, type(self), self._max_traces)

    @functools.cached_property
    def _undecorated(self) -> Callable[P, R]:
        return _pickling.nameable_twin(self, self._fn)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if _engine.is_tracing():
            return self._fn(*args, **kwargs)
        call = self._call(args, kwargs)
        if call.is_inlined:
            return self._fn(*args, **kwargs)
        # In another trace's init scope, that trace has to see what this function reads.
        cache, replay = self._trace_cache, None
        if not traces.is_watching():
            replay = cache.replay_for(call) or cache.shortcut_for(call, call.tensors())
        result: R = call.run_untraced() if replay is None else replay(call.tensors())
        return result

    def peak_bytes(self, *args: P.args, **kwargs: P.kwargs) -> int:
        """The most memory that this call would take, including its variables and arguments.

        The function is traced and compiled, but not run. Raises MemoryError if the call would.
        """
        return self._trace_cache.peak_bytes(self._call(args, kwargs))

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(self._fn, args, kwargs, self._repeats_effects)


@overload
def function(fn: Callable[P, R], *, max_traces: int = ...) -> Function[P, R]: ...
@overload
def function(*, max_traces: int = ...) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def function(fn: Callable[..., Any] | None = None, *, max_traces: int = _MAX_TRACES) -> Any:
    """Decorates `fn` so that it is traced once and then replayed. This only saves Python's time.

    A trace serves calls with the same nesting, shapes and dtypes, while the Python values that it
    read are unchanged. A number that changes between calls becomes a run-time input. If `fn` needs
    a tensor's value or has side effects, it runs untraced, with one warning. The `max_traces` most
    recently used traces are kept.
    """
    if fn is None:
        return functools.partial(Function, max_traces=max_traces)
    return Function(fn, max_traces)
