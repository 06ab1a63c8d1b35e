"""A model's step, traced once for each kind of batch."""

import contextlib
import math
import signal
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

import steppe
from keras_steppe.src import hooks, host_layers, ranks, replays
from keras_steppe.src.call_state import drop_dropout_masks
from keras_steppe.src.conversion import convert_to_tensor, name_of
from keras_steppe.src.operators import keras_promotion
from keras_steppe.src.ranks import Share
from keras_steppe.src.training import profiling
from keras_steppe.src.training.arrays import as_tensor, is_large_table
from keras_steppe.src.training.host_stage import HostStage, refuse_strings
from keras_steppe.src.training.precision import Precision
from steppe import Tensor, TraceError, _engine, _locks, _tree
from steppe._engine import distributed
from steppe._traces.cache import TraceCache
from steppe._traces.recording import Replay
from steppe._untraced import Reporter

Spec = tuple[tuple[int, ...], str]

# Enough for every length of the usual text models' batches. The least recently used goes first.
_MAX_TRACES = 512
# Steps are traced one at a time, since Keras keeps a call's losses and dropout masks in its layers.
_tracing = _locks.fork_safe_lock()


class _Batch:
    """A step on one kind of batch, as a `recording.CacheRequest`."""

    is_part_of_step = False
    companions = None

    def __init__(
        self,
        function: "StepFunction",
        structure: _tree.Structure,
        specs: Sequence[Spec],
        share: Share | None,
    ) -> None:
        """With a share, `specs` describe the whole batch, and the trace takes only that shard."""
        self._function, self._structure = function, structure
        self._specs, self._share = specs, share
        self.kind: Hashable = structure, tuple(specs), share
        self.family: Hashable = structure if share is None else None
        self.roots: list[Any] = [function.step]
        self.numbers: list[Any] = []

    def specs(self) -> Sequence[Spec]:
        return self._specs

    def invoke(self, tensors: list[Tensor], numbers: list[Any]) -> Any:
        with _tracing, ranks.seeing_whole_batch():
            return self._function.run_python(_tree.unflatten(self._structure, tensors))

    def adapted(self, trace: _engine.Trace) -> _engine.Trace:
        return trace if self._share is None else distributed.data_parallel(trace, *self._share)

    def explain(self, previous: Any, previous_numbers: list[Any]) -> tuple[str, str]:
        return profiling.reason_for_trace(self.kind, previous)


class StepFunction:
    """Runs `train_step`, `test_step` or `predict_step` on batches."""

    def __init__(self, model: Any, step: Callable[[Any], Any], reporter: Reporter) -> None:
        self._model = model
        self.precision = Precision(model)
        self.step = step
        self.host = HostStage(host_layers.has_any(model))
        self.name: str = getattr(step, "__name__", "the step")
        # As on Keras's other compiling backends, a step's `print` shows that it is being traced.
        self._trace_cache = TraceCache(self.name, _MAX_TRACES, reporter, repeats_effects=False)
        # Set to False to have rank 0's variables broadcast before the next step.
        self.ranks_agree = False
        # The order of the logs, by their names. It is cached since Keras walks all layers to find
        # it.
        self.log_orders: dict[tuple[str, ...], list[str] | str] = {}
        # How many logs its last call on one batch gave.
        self.log_count = 0

    def run_python(self, batch: Any) -> Any:
        """Runs the step's own code, in a trace or not. All its results become tensors."""
        try:
            with _interrupt_deferred(), keras_promotion(), self.host.entered(batch) as data:
                leaves, structure = _tree.flatten(refuse_strings(self.step(data)))
        except BaseException:
            drop_dropout_masks(self._model._flatten_layers())
            raise
        return _tree.unflatten(structure, [convert_to_tensor(x) for x in leaves])

    def __call__(self, batch: Any, meanwhile: Callable[[], None] | None = None) -> Any:
        """Runs one step, which has finished when this returns.

        `meanwhile` is called while the engine computes, once the batch is copied, or not at all.
        """
        if self.host.serves(batch):
            return self.host.run(batch, lambda numbers: self._run(numbers, meanwhile))
        return self._run(batch, meanwhile)

    def _run(self, batch: Any, meanwhile: Callable[[], None] | None) -> Any:
        leaves, structure = _tree.flatten(batch)
        leaves, share = _own_rows(leaves)
        tensors = [as_tensor(x, self.precision) for x in leaves]
        specs = _specs_of(tensors)
        traced = self.traced(structure, specs, share)
        if traced is None and not self._model.run_eagerly:
            request = _Batch(self, structure, specs, None)
            traced = self._trace_cache.shortcut_for(request, tensors, will_recur=True)
        if traced is None:
            return self._run_eagerly(structure, tensors)
        if meanwhile is None:
            return traced(tensors)
        return traced.run(lambda: _engine.run_step_while(traced.trace, tensors, meanwhile))

    def run_borrowing(self, batch: Any) -> Any:
        """Like `__call__`, but the engine's threads copy a large batch in parallel."""
        leaves, structure = _tree.flatten(batch)
        if not is_large_table(leaves) or ranks.are_joined() or not _engine.is_top_level():
            return self(batch)
        if self.host.serves(batch):
            return self(batch)
        traced = self.traced(structure, [(x.shape, self.precision.of_batch(x)) for x in leaves])
        if traced is None:
            return self(batch)
        return traced.run(
            lambda: _engine.run_batches(traced.trace, leaves, None, 0, 1, math.inf, None)[1]
        )

    def peak_bytes(self, batch: Any) -> int:
        """The most memory that a step would take, with its variables and batch. Runs nothing."""
        leaves, structure = _tree.flatten(batch)
        specs = _specs_of([as_tensor(x, self.precision) for x in leaves])
        return self._trace_cache.peak_bytes(_Batch(self, structure, specs, None))

    def traced(
        self, batch: _tree.Structure, specs: Sequence[Spec], share: Share | None = None
    ) -> Replay | None:
        """The step's replay, or None if it must run as plain Python."""
        if share is not None:
            return self._traced_for_ranks(batch, specs, share)
        if self._model.run_eagerly:
            return None
        return self._trace_cache.replay_for(_Batch(self, batch, specs, None))

    def note_more_steps(self, traced: Replay, count: int) -> None:
        self._trace_cache.note_replays(traced.recording, count)

    def _traced_for_ranks(
        self, batch: _tree.Structure, specs: Sequence[Spec], share: Share
    ) -> Replay:
        ranks.check_distribution()
        if self._model.run_eagerly:
            raise ValueError("DataParallel needs a traced step: leave out `run_eagerly=True`.")
        whole = [((share.total, *shape[1:]), dtype) for shape, dtype in specs]
        try:
            traced = self._trace_cache.traced(_Batch(self, batch, whole, share))
        except TraceError as error:
            error.add_note("DataParallel needs a step that can be traced.")
            raise
        if not self.ranks_agree or traced.trace.made_variables:
            distributed.broadcast_variables_of(traced.trace)
            self.ranks_agree = True
        return traced

    def _run_eagerly(self, batch: _tree.Structure, tensors: Sequence[Tensor]) -> Any:
        scopes = [replays.switched_off] if self._model.run_eagerly else hooks.around_untraced_step
        with _interrupt_deferred(), contextlib.ExitStack() as stack:
            for scope in scopes:
                stack.enter_context(scope())
            result = steppe.atomically(lambda: self.run_python(_tree.unflatten(batch, tensors)))
            steppe.evaluate(result)
        return result


def _own_rows(leaves: list[Any]) -> tuple[list[Any], Share | None]:
    if not ranks.are_joined():
        return leaves, None
    lengths = {tuple(np.shape(leaf)[:1]) for leaf in leaves}
    if len(lengths) != 1 or lengths == {()}:
        raise ValueError(
            "Under DataParallel all parts of a batch must have the same rows, but their shapes are "
            f"{[tuple(np.shape(leaf)) for leaf in leaves]}."
        )
    share = ranks.share_of(*lengths.pop())
    if not ranks.have_own_data():
        leaves = [leaf[share.first : share.first + share.rows] for leaf in leaves]
    return leaves, share


def _specs_of(tensors: Sequence[Tensor]) -> list[Spec]:
    return [(x.shape, name_of(x.dtype)) for x in tensors]


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Holds one Ctrl-C back until the block ends. A second one takes effect at once.

    Keras builds layers, metrics and optimizers during a trace, and cannot resume an interrupted
    build. And a step that runs as plain Python would be left half applied.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held = []

    def hold(number: int, frame: Any) -> None:
        held.append(number)
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(signal.SIGINT, None)
