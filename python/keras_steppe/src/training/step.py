"""A model's step, traced once for each kind of batch."""

import contextlib
import signal
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import steppe
from keras_steppe.src.conversion import convert_to_tensor, name_of
from keras_steppe.src.operators import keras_promotion
from steppe import Tensor, _engine, _tree

Spec = tuple[tuple[int, ...], str]

# Enough for every sequence length of a bucketed data set. The least recently used one goes first.
_MAX_TRACES = 1024


class TracedStep:
    """A step recorded for one kind of batch, with the nesting of its results."""

    results: _tree.Structure

    def __init__(
        self, step: Callable[[Any], Any], batch: _tree.Structure, specs: Sequence[Spec]
    ) -> None:
        def flat_step(arguments: list[Tensor]) -> list[Tensor]:
            leaves, self.results = _tree.flatten(step(_tree.unflatten(batch, arguments)))
            return [convert_to_tensor(x) for x in leaves]

        with _interrupt_deferred():
            self.trace = _engine.Trace(flat_step, specs)


class StepFunction:
    """Runs `train_step`, `test_step` or `predict_step` on batches."""

    def __init__(self, step: Callable[[Any], Any]) -> None:
        self._step = keras_promotion()(step)
        self._traces: OrderedDict[Hashable, TracedStep] = OrderedDict()
        # The Trainer sets these two before each use. A trace serves only the model's state at
        # the time, and is kept, because adversarial training goes back and forth between two.
        self.model_state: Hashable = None
        self.eager = False

    def __call__(self, batch: Any) -> Any:
        """Runs one step, which has finished when this returns."""
        leaves, structure = _tree.flatten(batch)
        tensors = [convert_to_tensor(x) for x in leaves]
        if self.eager:
            leaves, results = _tree.flatten(self._step(_tree.unflatten(structure, tensors)))
            values = [convert_to_tensor(x) for x in leaves]
            steppe.evaluate(values)
            return _tree.unflatten(results, values)
        traced = self.traced(structure, [(x.shape, name_of(x.dtype)) for x in tensors])
        return _tree.unflatten(traced.results, traced.trace(tensors))

    def peak_bytes(self, batch: Any) -> int:
        """The most memory that a step would take, with its variables and batch. Runs nothing."""
        leaves, structure = _tree.flatten(batch)
        specs = [(x.shape, name_of(x.dtype)) for x in map(convert_to_tensor, leaves)]
        return self.traced(structure, specs).trace.peak_bytes()

    def traced(self, batch: _tree.Structure, specs: Sequence[Spec]) -> TracedStep:
        """A trace that made variables may hold set-up work: it is good for one step only."""
        key = (self.model_state, batch, tuple(specs))
        previous = self._traces.get(key)
        if previous is not None and not previous.trace.made_variables:
            self._traces.move_to_end(key)
            return previous
        traced = TracedStep(self._step, batch, specs)
        if previous is not None and traced.trace.made_variables:
            raise ValueError(
                "The model makes new variables on every step. Make them once, in `__init__` or "
                "`build`, or compile with `run_eagerly=True`."
            )
        self._traces[key] = traced
        if len(self._traces) > _MAX_TRACES:
            self._traces.popitem(last=False)
        return traced


@contextlib.contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Holds one Ctrl-C back until the block ends. A second one takes effect at once.

    Keras builds layers, metrics and optimizers during a trace, and cannot resume a build.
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
