"""Takes the layers that compute with TensorFlow out of a step, so that the rest can be compiled.

These *host layers*, such as `TextVectorization`, run outside the engine. While a step's Python code
runs, each value that comes straight from the batch has an *origin*, which says how to compute it
without the engine. A host layer whose inputs all have origins is not called. Its result becomes one
more input of the step, which `training/host_stage.py` computes beforehand.
"""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from steppe import Tensor, TraceError, _engine, _tensorflow, _tree
from steppe._strings import StringTensor
from steppe._traces.strictness import refuse_for_eager_code

_HOST_LAYERS = frozenset(
    "FeatureSpace HashedCrossing Hashing IndexLookup TextVectorization".split()
)
# These run on steppe, but TensorFlow can also compute them if a host layer reads their result.
_ON_EITHER = frozenset(["Discretization"])


class Leaf(NamedTuple):
    """An array of the batch, by its index in the flattened batch."""

    index_in_batch: int
    dtype: str


class Fitted(NamedTuple):
    """An input after a Functional model has cast it, and added or dropped a last axis of 1."""

    source: "Origin"
    dtype: str
    added_axes: int


class Call(NamedTuple):
    """A call of a layer whose arguments all have origins."""

    layer: Any
    structure: _tree.Structure
    arguments: tuple["Origin", ...]
    options: tuple[tuple[str, Hashable], ...]


class Result(NamedTuple):
    """One of a call's results, by its index among the flattened results."""

    call: Call
    index_in_results: int


Origin = Leaf | Fitted | Result


class Origins:
    """The origins of values in one run of a step's Python code."""

    def __init__(self, results_of: Callable[[Call], Any]) -> None:
        """`results_of` gives None for a call that the host cannot make."""
        self.results_of = results_of
        # By the value's id. The value itself is kept, so that no other object gets that id.
        self._known: dict[int, tuple[Any, Origin]] = {}

    def note(self, value: Any, origin: Origin) -> None:
        self._known[_identity(value)] = value, origin

    def of(self, value: Any) -> Origin | None:
        if (known := self._known.get(_identity(value))) is not None:
            return known[1]
        old = value.reshaped_from if isinstance(value, StringTensor) else None
        if old is None or (source := self.of(old)) is None:
            return None
        shorter, longer = sorted([tuple(old.shape), tuple(value.shape)], key=len)
        is_fitted = longer in (shorter, (*shorter, 1))
        return Fitted(source, "string", value.ndim - old.ndim) if is_fitted else None


def _identity(value: Any) -> int:
    return id(value._array if isinstance(value, StringTensor) else value)


class _Thread(threading.local):
    origins: Origins | None = None


_thread = _Thread()


@contextlib.contextmanager
def following(origins: Origins | None) -> Iterator[None]:
    """Within this block, layers note and use these origins. None switches that off."""
    outer, _thread.origins = _thread.origins, origins
    try:
        yield
    finally:
        _thread.origins = outer


def kind_of(layer_class: type) -> str | None:
    """Where the layer runs: "host", "either", or None if only on steppe."""
    names = {c.__name__ for c in layer_class.__mro__ if c.__module__.startswith("keras.src.")}
    return "host" if names & _HOST_LAYERS else "either" if names & _ON_EITHER else None


def has_any(model: Any) -> bool:
    return any(layer._where_it_runs == "host" for layer in model._flatten_layers())


def is_following() -> bool:
    return _thread.origins is not None


def called(layer: Any, plainly: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Gives the results of the layer's call `plainly`, from the host stage if it has them."""
    origins, kind = _thread.origins, layer._where_it_runs
    leaves = _tree.flatten(args)[0]
    if kind is None and any(isinstance(x, StringTensor) for x in leaves) and _is_weightless(layer):
        kind = "host"
    call = None if origins is None or kind is None else _call(layer, args, kwargs, origins)
    if origins is not None and call is not None:
        results = origins.results_of(call) if kind == "host" else plainly(*args, **kwargs)
        for index, result in enumerate(_tree.flatten(results)[0]):
            origins.note(result, Result(call, index))
        if results is not None:
            return results
    if layer._where_it_runs == "host" and any(isinstance(x, Tensor | StringTensor) for x in leaves):
        _tensorflow.note_use()
        if _engine.is_tracing():
            refuse_for_eager_code()
            raise TraceError(f"{type(layer).__name__} runs on the host, with TensorFlow.")
    return plainly(*args, **kwargs)


def _is_weightless(layer: Any) -> bool:
    """Whether a layer, such as a Lambda, has no weights and no sublayers that run on steppe."""
    is_plain = not hasattr(layer, "fit") and not layer.weights
    return is_plain and all(inner._where_it_runs == "host" for inner in layer._layers)


def _call(layer: Any, args: Any, kwargs: dict[str, Any], origins: Origins) -> Call | None:
    """Describes the call for the host, or gives None if an argument has no origin."""
    leaves, structure = _tree.flatten(args)
    arguments = tuple(filter(None, map(origins.of, leaves)))
    options = tuple((name, x) for name, x in kwargs.items() if _tree.flatten(x)[0])
    is_known = leaves and len(arguments) == len(leaves)
    if is_known and all(type(value) in (bool, int, str) for _, value in options):
        return Call(layer, structure, arguments, options)
    return None


def note_fitted(given: list[Any], fitted: list[Any]) -> None:
    """Gives origins to the inputs that a Functional model has cast or reshaped."""
    if (origins := _thread.origins) is not None:
        for old, new in zip(given, fitted, strict=False):
            if (source := origins.of(old)) is not None and origins.of(new) is None:
                origins.note(new, Fitted(source, str(new.dtype), new.ndim - old.ndim))
