"""Computes the results of a step's host layers before the step. See `host_layers`."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from operator import is_
from typing import Any, NamedTuple

import numpy as np

import steppe
from keras_steppe.src import host_layers, ranks
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.host_layers import Call, Fitted, Leaf, Origin
from keras_steppe.src.training.arrays import as_dense
from steppe import _engine, _tensorflow, _tree
from steppe._strings import StringTensor, as_bytes, holds_strings


class _Staged(NamedTuple):
    """What the compiled step gets: the batch, and the results of the host's calls so far."""

    batch: Any
    results: list[Any]


class _Strings(NamedTuple):
    """Stands for strings in a trace, by an array of their shape."""

    stand_in: Any


class _Incomplete(BaseException):
    """A trace has met new host calls, and must start again with their results as inputs.

    It is no `Exception`, so that the user's handlers let it through.
    """


class _Current(threading.local):
    # The plan of the step that is under way, and its actual batch and results.
    step: "tuple[_Plan, _Staged] | None" = None


def has_strings(nest: Any) -> bool:
    return any(map(_is_text, _tree.flatten(nest)[0]))


def _is_text(leaf: Any) -> bool:
    """Whether the leaf is an array of strings. A plain `str` counts as an option, not as data."""
    return not isinstance(leaf, str | bytes) and holds_strings(leaf)


def refuse_strings(results: Any) -> Any:
    """Raises if a traced step returns strings, since a trace has only blank stand-ins for them."""
    if _engine.is_tracing() and has_strings(results):
        raise steppe.TraceError("A compiled step cannot give strings.")
    return results


class HostStage:
    """Runs a step's host layers ahead of it.

    Their calls are found by running the step's code, and are kept as a plan for each nesting of a
    batch.
    """

    def __init__(self, has_layers: bool) -> None:
        """If the model has no host layers, the stage serves only batches that hold strings."""
        self._has_layers = has_layers
        self._plans: dict[_tree.Structure, _Plan] = {}
        self._current = _Current()
        self._ahead: tuple[_Plan, list[Any], list[Any]] | None = None

    @property
    def is_used(self) -> bool:
        return bool(self._plans)

    def serves(self, batch: Any) -> bool:
        is_needed = self._has_layers or has_strings(batch)
        if is_needed and ranks.are_joined():
            raise ValueError(
                "Under DataParallel a model cannot have layers that run on the host, or take "
                "strings. Call those layers in the data set's `map`."
            )
        return is_needed

    def look_ahead(self, batch: Any) -> None:
        """Computes the next batch's results early. An error is dropped, and recurs in that step."""
        leaves, structure = _tree.flatten(batch)
        if (plan := self._plans.get(structure)) is not None:
            with contextlib.suppress(Exception):
                self._ahead = plan, leaves, plan.results(leaves)

    def run(self, batch: Any, step: Callable[[Any], Any]) -> Any:
        """`step` takes a nest of numbers, which its Python code must pass through `entered`."""
        leaves, structure = _tree.flatten(batch)
        plan = self._plans.setdefault(structure, _Plan())
        ahead, self._ahead = self._ahead, None
        is_ready = ahead is not None and ahead[0] is plan and all(map(is_, ahead[1], leaves))
        results = ahead[2] if ahead is not None and is_ready else []
        while True:
            staged = _Staged(batch, results if plan.is_met_by(results) else plan.results(leaves))
            self._current.step = plan, staged
            try:
                return step(_each_leaf(_stand_in, staged))
            except _Incomplete:
                results = []
            finally:
                self._current.step = None

    @contextlib.contextmanager
    def entered(self, given: Any, convert: Callable[[Any], Any] = lambda x: x) -> Iterator[Any]:
        """Goes around the step's own code. Gives the batch, with origins noted for its arrays."""
        if not isinstance(given, _Staged) or self._current.step is None:
            yield given
            return
        plan, actual = self._current.step
        values, structure = _tree.flatten(actual)
        pairs = zip(_tree.flatten(given)[0], values, strict=True)
        batch, results = _tree.unflatten(structure, [convert(_restored(*x)) for x in pairs])
        known, late = dict(zip(plan.calls, results, strict=False)), []

        def results_of(call: Call) -> Any:
            if call not in known:
                leaves = _tree.flatten(actual.batch)[0]
                with steppe.init_scope(), host_layers.following(None):
                    if not plan.admits(call, leaves):
                        return None
                    known[call] = _each_leaf(convert_to_tensor, _evaluator(leaves)(call))
                late.append(call)
            return _each_leaf(lambda x: x, known[call])  # The caller may change its dict.

        origins = host_layers.Origins(results_of)
        for index, leaf in enumerate(_tree.flatten(batch)[0]):
            if isinstance(leaf, steppe.Tensor | StringTensor):
                origins.note(leaf, Leaf(index, str(leaf.dtype)))
        with host_layers.following(origins):
            yield batch
        plan.add(late)
        if late and _engine.is_tracing():
            raise _Incomplete


class _Plan:
    """The host calls of one step, which TensorFlow runs as one graph."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._refused: set[Call] = set()
        # The indices of the batch's leaves that the calls read.
        self._places: list[int] = []
        self._layers: list[Any] = []
        self._tables: list[Any] = []
        self._graphs: dict[Any, Callable[..., Any]] = {}

    def add(self, calls: list[Call]) -> None:
        if new := [call for call in calls if call not in self.calls]:
            self.calls += new
            self._places = sorted({place for call in self.calls for place in _places_in(call)})
            self._layers = [inner for call in self.calls for inner in call.layer._flatten_layers()]
            self._graphs.clear()

    def admits(self, call: Call, leaves: list[Any]) -> bool:
        """Whether the host can make the call.

        A user's layer must consist of TensorFlow's ops alone, since any other op might need a
        gradient.
        """
        if not call.layer._where_it_runs and call not in self._refused:
            _tensorflow.load("A layer on strings")
            inputs = {place: _in_tensorflow(leaves[place]) for place in _places_in(call)}
            try:
                _tensorflow.traced_alone(
                    lambda: _graph(_computing([call], inputs), inputs.values())
                )
            except Exception:
                self._refused.add(call)
        return call not in self._refused

    def is_met_by(self, results: list[Any]) -> bool:
        return len(results) == len(self.calls) and self._graphs_are_current()

    def _graphs_are_current(self) -> bool:
        """Drops the graphs and gives False if `adapt` has replaced a layer's lookup table."""
        tables = [vars(layer).get("lookup_table") for layer in self._layers]
        if len(tables) == len(self._tables) and all(map(is_, tables, self._tables)):
            return True
        self._tables = tables
        self._graphs.clear()
        return False

    def results(self, leaves: list[Any]) -> list[Any]:
        if not self.calls:
            return []
        self._graphs_are_current()
        inputs = [_in_tensorflow(leaves[place]) for place in self._places]
        # These layers treat an axis of length 1 specially, so only other lengths share a graph.
        kind = tuple((x.dtype, *(i and n == 1 for i, n in enumerate(x.shape))) for x in inputs)
        if kind not in self._graphs:
            self._graphs[kind] = compute = _computing(self.calls, self._places)
            # If no graph can be made, as when a `standardize` has Python branches, the calls run
            # eagerly.
            with contextlib.suppress(Exception):
                self._graphs[kind] = _graph(compute, inputs)
        results: list[Any] = _each_leaf(_from_tensorflow, self._graphs[kind](*inputs))
        return results


def _computing(calls: list[Call], places: Iterable[int]) -> Callable[..., Any]:
    """A function from the leaves at these places to the calls' results."""

    def compute(*values: Any) -> list[Any]:
        with host_layers.following(None):
            return [*map(_evaluator(dict(zip(places, values, strict=True))), calls)]

    return compute


def _graph(compute: Callable[..., Any], inputs: Iterable[Any]) -> Any:
    tf = _tensorflow.loaded()
    specs = [
        tf.TensorSpec([1 if i and n == 1 else None for i, n in enumerate(x.shape)], x.dtype)
        for x in inputs
    ]
    return tf.function(compute, autograph=False).get_concrete_function(*specs)


def _evaluator(leaves: Any) -> Callable[[Call], Any]:
    """A function from a call to its results, as TensorFlow's tensors, for the batch `leaves`."""
    tf = _tensorflow.load("A layer on strings")

    def value(origin: Origin) -> Any:
        if isinstance(origin, Leaf):
            return tf.cast(_in_tensorflow(leaves[origin.index_in_batch]), origin.dtype)
        if isinstance(origin, Fitted):
            x = tf.cast(value(origin.source), origin.dtype)
            change = tf.expand_dims if origin.added_axes > 0 else tf.squeeze
            return change(x, -1) if origin.added_axes else x
        return _in_tensorflow(_tree.flatten(results(origin.call))[0][origin.index_in_results])

    @functools.cache
    def results(call: Call) -> Any:
        # Any other layer's `__call__` would convert its arguments to steppe's tensors.
        method = call.layer if call.layer._where_it_runs else call.layer.call
        arguments = _tree.unflatten(call.structure, map(value, call.arguments))
        return method(*arguments, **dict(call.options))

    return results


def _places_in(item: Call | Origin) -> Iterator[int]:
    if isinstance(item, Leaf):
        yield item.index_in_batch
    else:
        for source in item.arguments if isinstance(item, Call) else item[:1]:
            yield from _places_in(source)


def _in_tensorflow(leaf: Any) -> Any:
    if _tensorflow.owns(leaf):
        return leaf
    array = as_dense(leaf)
    try:
        return _tensorflow.loaded().constant(array)
    except ValueError:
        # Its error names the element at fault.
        return _tensorflow.loaded().constant(as_bytes(array))


def _from_tensorflow(result: Any) -> Any:
    return _tensorflow.viewed(result) if _tensorflow.is_eager_tensor(result) else result


def _each_leaf(fn: Callable[[Any], Any], nest: Any) -> Any:
    leaves, structure = _tree.flatten(nest)
    return _tree.unflatten(structure, map(fn, leaves))


def _stand_in(leaf: Any) -> Any:
    return _Strings(np.zeros(tuple(leaf.shape), "int8")) if _is_text(leaf := _plain(leaf)) else leaf


def _plain(leaf: Any) -> Any:
    return as_dense(leaf) if type(leaf).__module__.startswith("pandas") else leaf


def _restored(tensor: steppe.Tensor, actual: Any) -> Any:
    if not _is_text(actual := _plain(actual)):
        return tensor
    return StringTensor.blank(tensor.shape) if _engine.is_tracing() else StringTensor(actual)
