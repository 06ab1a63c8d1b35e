"""Runs a step over an epoch of batches."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras.src.trainers.epoch_iterator import EpochIterator

from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.training.arrays import (
    Array,
    Data,
    all_arrays,
    batch_dtype,
    with_class_weights,
)
from keras_steppe.src.training.batch_hooks import BatchHooks
from keras_steppe.src.training.predictions import Predictions
from keras_steppe.src.training.step import StepFunction
from steppe import _engine, _tree

# How long the engine keeps control if no callback needs every batch. The progress bar is drawn,
# and a stop flag that another thread has set is seen, this often.
_SLICE_SECONDS = 0.1


class IteratorFeed:
    """Batches that one of Keras's data adapters makes in Python."""

    def __init__(self, iterator: EpochIterator) -> None:
        self._iterator = iterator
        self.steps: int | None = iterator.num_batches

    def rewind(self) -> None:
        self._iterator.reset()

    def run_epoch(
        self, step: StepFunction, hooks: BatchHooks, predictions: Predictions | None = None
    ) -> Any:
        """Returns the last step's result."""
        result: Any = {}
        finished = False
        try:
            for first, last, batches in self._iterator:
                hooks.begin(first)
                for batch in batches:
                    result = step(batch)
                    if predictions is not None:
                        predictions.append(result)
                hooks.end(last, result)
                if hooks.asked_to_stop():
                    break
            else:
                finished = True
        finally:
            if not finished:
                self.rewind()  # Stops a PyDataset's workers.
        return result


class ArrayFeed:
    """Batches that the engine gathers from borrowed arrays, many steps to a call."""

    def __init__(self, iterator: EpochIterator, shuffle: bool | str) -> None:
        # The adapter has checked the arrays, and matched the weights to the targets.
        adapter = iterator.data_adapter
        self._arrays, self._structure = _tree.flatten(adapter._inputs)
        self._dtypes = [batch_dtype(array) for array in self._arrays]
        self._rows = len(self._arrays[0])
        self._batch_size = int(adapter.batch_size)
        self._shuffle = shuffle
        self._steps_per_execution = int(iterator.steps_per_execution)
        self.steps: int = iterator.num_batches
        if self._rows == 0 or self._batch_size < 1:
            raise ValueError(f"Cannot make batches of {self._batch_size} from {self._rows} rows.")
        self._order: Array | None = None
        # An epoch of fewer steps than the data has leaves the rest to the next one.
        self._next_row = self._rows

    def rewind(self) -> None:
        self._next_row = self._rows

    def run_epoch(
        self, step: StepFunction, hooks: BatchHooks, predictions: Predictions | None = None
    ) -> Any:
        """Returns the last step's result."""
        if self._next_row == self._rows:
            self._order, self._next_row = self._new_order(), 0
        # As on other backends, only the end of the data cuts an execution short.
        wanted = math.ceil(self.steps / self._steps_per_execution) * self._steps_per_execution
        steps = min(wanted, math.ceil((self._rows - self._next_row) / self._batch_size))
        result: Any = {}
        done = 0
        while done < steps:
            hooks.begin(done)
            # The first execution is always reported: the progress bar times the others from it.
            if hooks.need_every_batch or done == 0:
                last = done + self._steps_per_execution
                while done < (goal := min(last, steps)):
                    ran, result = self._run(step, goal - done, math.inf, predictions)
                    done += ran
            else:
                ran, result = self._run(step, steps - done, _SLICE_SECONDS, predictions)
                last = done = done + ran
            hooks.end(last - 1, result)
            if hooks.asked_to_stop():
                return result
        if steps < self.steps:
            warnings.warn(
                f"The input ran out of data after {steps} of {self.steps} steps.", stacklevel=2
            )
        return result

    def _new_order(self) -> Array | None:
        if not self._shuffle:
            return None
        # NumPy's global generator is the one that `keras.utils.set_random_seed` seeds.
        order = np.random.permutation(self._rows)  # noqa: NPY002
        if self._shuffle == "batch":  # Rows move only within their batch.
            return order[np.argsort(order // self._batch_size, kind="stable")]
        return order

    def _run(
        self, step: StepFunction, steps: int, seconds: float, predictions: Predictions | None
    ) -> tuple[int, Any]:
        """Runs from one to `steps` batches of one size. Returns how many, and the last result."""
        rows_left = self._rows - self._next_row
        size = min(self._batch_size, rows_left)
        if step.eager:
            return 1, self._run_eagerly(step, size, predictions)
        specs = [((size, *a.shape[1:]), d) for a, d in zip(self._arrays, self._dtypes, strict=True)]
        traced = step.traced(self._structure, specs)
        steps = 1 if traced.trace.made_variables else min(steps, rows_left // size)
        sinks = None
        if predictions is not None:
            sinks = predictions.sinks(traced.results, traced.trace.results, steps)
        ran, results = _engine.run_batches(
            traced.trace, self._arrays, self._order, self._next_row, steps, seconds, sinks
        )
        if predictions is not None:
            predictions.commit(ran)
        self._next_row += ran * size
        return ran, _tree.unflatten(traced.results, results)

    def _run_eagerly(self, step: StepFunction, size: int, predictions: Predictions | None) -> Any:
        span = slice(self._next_row, self._next_row + size)
        rows = span if self._order is None else self._order[span]
        batch = [convert_to_tensor(array[rows], batch_dtype(array)) for array in self._arrays]
        result = step(_tree.unflatten(self._structure, batch))
        if predictions is not None:
            predictions.append(result)
        self._next_row += size
        return result


Feed = ArrayFeed | IteratorFeed


def make_feed(
    data: Data,
    batch_size: int | None,
    steps: int | None,
    steps_per_execution: int,
    shuffle: bool | str = False,
    class_weight: Mapping[int, float] | None = None,
) -> Feed:
    in_memory = all_arrays(data)
    if in_memory and class_weight is not None:
        data, class_weight = with_class_weights(data, class_weight), None
    iterator = EpochIterator(
        *data,
        batch_size=batch_size,
        steps_per_epoch=steps,
        shuffle=shuffle,
        class_weight=class_weight,
        steps_per_execution=steps_per_execution,
    )
    return ArrayFeed(iterator, shuffle) if in_memory else IteratorFeed(iterator)
