"""Runs a step over batches that the engine gathers from borrowed arrays, many steps to a call."""

import math
from typing import Any

import numpy as np
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter

from keras_steppe.src import ranks
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.training.arrays import Array, Data, row_major
from keras_steppe.src.training.batch_hooks import BatchHooks
from keras_steppe.src.training.pace import Pace
from keras_steppe.src.training.predictions import Predictions
from keras_steppe.src.training.step import StepFunction
from steppe import _engine, _tree
from steppe._engine import distributed


class ArrayFeed:
    def __init__(self, data: Data, batch_size: int | None, pace: Pace, shuffle: bool | str) -> None:
        # Keras's adapter checks the arrays, and matches the sample weights to the targets.
        adapter = ArrayDataAdapter(*data, batch_size=batch_size, steps=pace.steps)
        self._arrays, self._structure = _tree.flatten(adapter._inputs)
        self._dtypes: list[str] = []
        self._rows = len(self._arrays[0])
        self._batch_size = int(adapter.batch_size)
        if self._rows == 0 or self._batch_size < 1:
            raise ValueError(f"Cannot make batches of {self._batch_size} from {self._rows} rows.")
        if ranks.are_joined():
            order = "shuffled" if shuffle else "consecutive"
            distributed.barrier(f"{self._rows} {order} rows in batches of {self._batch_size}")
        self._shuffle = shuffle
        self._pace = pace
        self.steps: int = pace.steps or adapter.num_batches
        # This pass's permutation of the rows, or None without shuffling.
        self._order: Array | None = None
        # An epoch of fewer steps than the data has leaves the rest to the next one.
        self._next_row = self._rows

    def rewind(self) -> None:
        self._next_row = self._rows

    def run_epoch(
        self, step: StepFunction, hooks: BatchHooks, predictions: Predictions | None = None
    ) -> Any:
        """Returns the last step's result."""
        self._dtypes = [step.precision.of_rows(array) for array in self._arrays]
        if self._shuffle:
            self._arrays = list(map(row_major, self._arrays, self._dtypes))
        if self._next_row == self._rows:
            self._order, self._next_row = self._new_order(), 0
        batches_left = math.ceil((self._rows - self._next_row) / self._batch_size)
        steps = int(min(self._pace.whole_executions(), batches_left))
        result: Any = {}
        done = 0
        while done < steps:
            hooks.begin(done)
            # The first execution is always reported: the progress bar times the others from it.
            exact = hooks.need_every_batch or done == 0
            length, seconds = (
                (self._pace.steps_per_execution, math.inf) if exact else hooks.longest_gap()
            )
            last = done + length
            while done < (goal := int(min(last, steps))):
                ran, result = self._run(step, goal - done, seconds, predictions)
                done += ran
                if seconds < math.inf:
                    break
            if hooks.end(int(last if exact else done) - 1, result):
                return result
        self._pace.warn_if_short(steps)
        return result

    def _new_order(self) -> Array | None:
        if not self._shuffle:
            return None
        # NumPy's global generator is the one that `keras.utils.set_random_seed` seeds.
        order = np.random.permutation(self._rows)  # noqa: NPY002
        if ranks.are_joined():
            order = np.asarray(distributed.broadcast([order], 0)[0])
        if self._shuffle == "batch":  # Rows move only within their batch.
            return order[np.argsort(order // self._batch_size, kind="stable")]
        return order

    def _run(
        self, step: StepFunction, steps: int, seconds: float, predictions: Predictions | None
    ) -> tuple[int, Any]:
        """Runs from one to `steps` batches of one size. Returns how many, and the last result."""
        rows_left = self._rows - self._next_row
        size = min(self._batch_size, rows_left)
        specs = [((size, *a.shape[1:]), d) for a, d in zip(self._arrays, self._dtypes, strict=True)]
        share = ranks.share_of(size) if ranks.are_joined() else None
        traced = step.traced(self._structure, specs, share)
        if traced is None:
            return 1, self._run_eagerly(step, size, predictions)
        recording, specs_out = traced.recording, traced.trace.results
        stored = specs_out[recording.result_count :]
        # A step that also stores tensors in attributes runs singly under `predict`, since the sinks
        # have room for only one step's stored values.
        is_single = not recording.is_reusable or (stored and predictions is not None)
        steps = 1 if is_single else min(steps, rows_left // size)
        first, ran = self._next_row + (share.first if share else 0), 0

        def launch() -> list[Any]:
            nonlocal ran
            sinks = None
            if predictions is not None:
                sinks = predictions.sinks(
                    recording.structure, specs_out[: recording.result_count], steps
                )
                sinks += [np.empty(*spec) for spec in stored]
            ran, outputs = _engine.run_batches(
                traced.trace, self._arrays, self._order, first, steps, seconds, sinks, size
            )
            return outputs

        result = traced.run(launch)
        if ran > 1:
            step.note_more_steps(traced, ran - 1)
        if predictions is not None:
            predictions.commit(ran)
        self._next_row += ran * size
        return ran, result

    def _run_eagerly(self, step: StepFunction, size: int, predictions: Predictions | None) -> Any:
        span = slice(self._next_row, self._next_row + size)
        rows = span if self._order is None else self._order[span]
        batch = [
            convert_to_tensor(a[rows], d) for a, d in zip(self._arrays, self._dtypes, strict=True)
        ]
        result = step(_tree.unflatten(self._structure, batch))
        if predictions is not None:
            predictions.append(result)
        self._next_row += size
        return result
