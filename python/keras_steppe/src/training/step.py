"""A model's step, traced once for each kind of batch."""

import contextlib
import math
import signal
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from keras.src.layers.rnn.dropout_rnn_cell import DropoutRNNCell

import steppe
from keras_steppe.src import ranks
from keras_steppe.src.conversion import convert_to_tensor, name_of
from keras_steppe.src.operators import keras_promotion
from keras_steppe.src.ranks import Share
from keras_steppe.src.training import profiling
from keras_steppe.src.training.arrays import as_tensor, is_large_table
from keras_steppe.src.training.model_state import ModelState
from keras_steppe.src.training.precision import Precision
from steppe import Tensor, TraceError, _engine, _locks, _tree
from steppe._engine import distributed
from steppe._untraced import SetUpNeeded, warn_untraced

Spec = tuple[tuple[int, ...], str]

# Enough for every length of the usual text models' batches. The least recently used goes first.
_MAX_TRACES = 512
# One at a time: Keras keeps a call's losses and dropout masks in its layers.
_tracing = _locks.fork_safe_lock()


class TracedStep:
    """A step recorded for one kind of batch, with the nesting of its results."""

    results: _tree.Structure

    def __init__(
        self,
        step: Callable[[Any], Any],
        batch: _tree.Structure,
        specs: Sequence[Spec],
        name: str,
        share: Share | None,
    ) -> None:
        """With a share, `specs` are those of the whole batch, and the trace takes that share."""

        def flat_step(arguments: list[Tensor]) -> list[Tensor]:
            leaves, self.results = _tree.flatten(step(_tree.unflatten(batch, arguments)))
            return [convert_to_tensor(x) for x in leaves]

        with _interrupt_deferred(), ranks.seeing_whole_batch():
            self.trace = _engine.Trace(flat_step, specs, name)
        if share is not None:
            self.trace = distributed.data_parallel(self.trace, *share)


class StepFunction:
    """Runs `train_step`, `test_step` or `predict_step` on batches."""

    def __init__(self, model: Any, step: Callable[[Any], Any]) -> None:
        self._model = model
        self.precision = Precision(model)
        self.name: str = getattr(step, "__name__", "the step")
        self._step = keras_promotion()(step)
        self._eager = False
        # A trace serves only the model's state at the time, and is kept, because adversarial
        # training goes back and forth between two.
        self._traces: OrderedDict[Hashable, TracedStep] = OrderedDict()
        self._watcher = ModelState()
        self._model_state: Hashable = None
        # Whether the step needs a tensor's value, and whether it has had its one call to set up.
        self._untraceable = self._set_up = False
        # Cleared to give all ranks the first one's variables before the next step.
        self.ranks_agree = False

    def refresh(self) -> None:
        """Takes note of the model as it is now."""
        self._eager = bool(self._model.run_eagerly)
        if self._eager:
            profiling.note_eager(self.name)
        self._model_state = self._watcher.key(self._model)

    def __call__(self, batch: Any, meanwhile: Callable[[], None] | None = None) -> Any:
        """Runs one step, which has finished when this returns.

        `meanwhile` is called while the engine computes, once the batch is copied, or not at all.
        """
        leaves, structure = _tree.flatten(batch)
        leaves, share = _own_rows(leaves)
        tensors = [as_tensor(x, self.precision) for x in leaves]
        traced = self.traced(structure, _specs_of(tensors), share)
        if traced is None:
            return self._run_eagerly(structure, tensors)
        if meanwhile is None:
            return _tree.unflatten(traced.results, traced.trace(tensors))
        values = _engine.run_step_while(traced.trace, tensors, meanwhile)
        return _tree.unflatten(traced.results, values)

    def run_borrowing(self, batch: Any) -> Any:
        """As a call, but outside any tape, and all threads share the copying of a large batch."""
        leaves, structure = _tree.flatten(batch)
        if ranks.are_joined() or not is_large_table(leaves):
            return self(batch)
        traced = self.traced(structure, [(x.shape, self.precision.of_batch(x)) for x in leaves])
        if traced is None:
            return self._run_eagerly(structure, [as_tensor(x, self.precision) for x in leaves])
        _, values = _engine.run_batches(traced.trace, leaves, None, 0, 1, math.inf, None)
        return _tree.unflatten(traced.results, values)

    def peak_bytes(self, batch: Any) -> int:
        """The most memory that a step would take, with its variables and batch. Runs nothing."""
        leaves, structure = _tree.flatten(batch)
        specs = _specs_of([as_tensor(x, self.precision) for x in leaves])
        return self._find_or_trace(structure, specs, None).trace.peak_bytes()

    def traced(
        self, batch: _tree.Structure, specs: Sequence[Spec], share: Share | None = None
    ) -> TracedStep | None:
        """None if the step must run as plain Python. A share gives the batch's rows."""
        if share is not None:
            return self._traced_for_ranks(batch, specs, share)
        if self._eager or self._untraceable:
            return None
        try:
            return self._find_or_trace(batch, specs, None)
        except TraceError as error:
            # The assignments of the abandoned trace were only recorded, and go with it.
            _drop_dropout_masks(self._model)
            self._untraceable = self._set_up or not isinstance(error, SetUpNeeded)
            self._set_up = True
            if self._untraceable and not self._model._warned_of_untraced_step:
                self._model._warned_of_untraced_step = True
                warn_untraced("The model's", self.name, error)
            return None

    def _traced_for_ranks(
        self, batch: _tree.Structure, specs: Sequence[Spec], share: Share
    ) -> TracedStep:
        ranks.check_distribution()
        if self._eager:
            raise ValueError("DataParallel needs a traced step: leave out `run_eagerly=True`.")
        whole = [((share.total, *shape[1:]), dtype) for shape, dtype in specs]
        try:
            traced = self._find_or_trace(batch, whole, share)
        except TraceError as error:
            error.add_note("DataParallel needs a step that can be traced.")
            raise
        if not self.ranks_agree or traced.trace.made_variables:
            distributed.broadcast_variables_of(traced.trace)
            self.ranks_agree = True
        return traced

    def _run_eagerly(self, batch: _tree.Structure, tensors: Sequence[Tensor]) -> Any:
        with _interrupt_deferred():
            outputs = steppe.atomically(lambda: self._step(_tree.unflatten(batch, tensors)))
            leaves, results = _tree.flatten(outputs)
            values = [convert_to_tensor(x) for x in leaves]
            steppe.evaluate(values)
        return _tree.unflatten(results, values)

    def _find_or_trace(
        self, batch: _tree.Structure, specs: Sequence[Spec], share: Share | None
    ) -> TracedStep:
        """A trace that made variables may hold set-up work: it is good for one step only."""
        key = (self._model_state, batch, tuple(specs), share)
        previous = self._traces.get(key)
        if previous is not None and not previous.trace.made_variables:
            with contextlib.suppress(KeyError):  # Another thread may have dropped it.
                self._traces.move_to_end(key)
            return previous
        with _tracing:
            return self._trace(key, batch, specs, share)

    def _trace(
        self, key: Hashable, batch: _tree.Structure, specs: Sequence[Spec], share: Share | None
    ) -> TracedStep:
        previous = self._traces.get(key)
        profiling.note_trace(self.name, key, next(reversed(self._traces), None))
        traced = TracedStep(self._step, batch, specs, self.name, share)
        if previous is not None and traced.trace.made_variables:
            raise ValueError(
                "The model makes new variables on every step. Make them once, in `__init__` or "
                "`build`, or compile with `run_eagerly=True`."
            )
        self._traces[key] = traced
        if len(self._traces) > _MAX_TRACES:
            self._traces.popitem(last=False)
        return traced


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


def _drop_dropout_masks(model: Any) -> None:
    """A recurrent cell keeps its masks until the end of the layer's call, which has not come."""
    for layer in model._flatten_layers():
        if isinstance(layer, DropoutRNNCell):
            layer.reset_dropout_mask()
            layer.reset_recurrent_dropout_mask()


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Holds one Ctrl-C back until the block ends. A second one takes effect at once.

    Keras builds layers, metrics and optimizers during a trace, and cannot resume a build. A step
    that runs as plain Python would be applied in part.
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
