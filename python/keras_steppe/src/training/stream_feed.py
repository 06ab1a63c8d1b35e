"""Runs a step over batches that are made in Python, one after another."""

import math
import time
from collections.abc import Mapping
from typing import Any

from keras.src.trainers.data_adapters import get_data_adapter
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight

from keras_steppe.src import ranks
from keras_steppe.src.training.arrays import Data, with_class_weights
from keras_steppe.src.training.batch_hooks import BatchHooks
from keras_steppe.src.training.leader_batches import LeaderPass
from keras_steppe.src.training.pace import Pace
from keras_steppe.src.training.predictions import Predictions
from keras_steppe.src.training.profiling import waiting_for
from keras_steppe.src.training.sources import IterableAdapter, JointPass, Pass
from keras_steppe.src.training.step import StepFunction
from steppe._engine import distributed

# A quicker fetch is not overlapped with the step. An estimate of what it costs to hand the step to
# another thread and back.
_SLOW_FETCH_SECONDS = 3e-4


def _kind_of_pass() -> type[Pass]:
    if ranks.have_own_data():
        return JointPass
    return LeaderPass if ranks.are_joined() else Pass


class StreamFeed:
    def __init__(
        self,
        data: Data,
        batch_size: int | None,
        pace: Pace,
        shuffle: bool | str,
        class_weight: Mapping[int, float] | None,
    ) -> None:
        self._pace = pace
        self._class_weight = None
        self._waiting = waiting_for(data[0])
        self._adapter: Any
        if IterableAdapter.serves(data[0]):
            self._adapter, self._class_weight = IterableAdapter(data), class_weight
        else:
            with ranks.as_if_alone():
                self._adapter = get_data_adapter(
                    *data, batch_size, pace.steps, shuffle, class_weight
                )
        self.steps: int | None = pace.steps or self._batch_count()
        # An epoch of fewer steps than the data has leaves the rest of the pass to the next one.
        self._pass: Pass | None = None
        self._batches_left = math.inf

    def _batch_count(self) -> int | None:
        """The batches in a pass, if known.

        With their own data, ranks go on until the last runs out.
        """
        count = self._adapter.num_batches or math.inf
        if ranks.have_own_data():
            (count,) = distributed.largest("the number of batches", [count])
        elif ranks.are_joined():
            distributed.barrier(f"a source of {self._adapter.num_batches or 'uncounted'} batches")
        return None if count == math.inf else int(count)

    def rewind(self) -> None:
        self._pass = None

    def run_epoch(
        self, step: StepFunction, hooks: BatchHooks, predictions: Predictions | None = None
    ) -> Any:
        """Returns the last step's result."""
        with self._waiting():
            self._adapter.on_epoch_begin()
        try:
            if self._pass is None or not self._pace.steps:
                kind = _kind_of_pass()
                self._pass = kind(iter(self._adapter.get_numpy_iterator()), self._waiting)
                self._batches_left = self._batch_count() or math.inf
            return self._run(self._pass, step, hooks, predictions)
        finally:
            with self._waiting():
                self._adapter.on_epoch_end()  # It also stops a PyDataset's workers.

    def _run(
        self, batches: Pass, step: StepFunction, hooks: BatchHooks, predictions: Predictions | None
    ) -> Any:
        steps = min(self._pace.whole_executions(), self._batches_left)
        group = self._pace.steps_per_execution
        result: Any = {}

        def prepare_next() -> None:
            batches.fetch()
            if step.host.is_used:
                step.host.look_ahead(batches.peek())

        done = 0
        while done < steps and batches.has_more():
            hooks.begin(done)
            # The first execution is always reported: the progress bar times the others from it.
            exact = hooks.need_every_batch or done == 0
            length, seconds = (group, math.inf) if exact else hooks.longest_gap()
            goal, deadline = done + length, time.perf_counter() + seconds
            while True:
                done += 1
                self._batches_left -= 1
                # No batch is fetched ahead of a user's hook, which may change the data.
                may_fetch = done < steps and (done < goal or not hooks.run_user_code)
                slow = batches.last_fetch_seconds >= _SLOW_FETCH_SECONDS or step.host.is_used
                batch = self._take(batches)
                result = (
                    step(batch, prepare_next) if may_fetch and slow else step.run_borrowing(batch)
                )
                if predictions is not None:
                    predictions.append(result)
                if done >= min(goal, steps) or time.perf_counter() > deadline:
                    break
                if not batches.has_more():
                    steps, self._batches_left = done, 0
                    break
            if hooks.end(int(goal if exact else done) - 1, result):
                return result
        if done < steps or self._batches_left == 0:
            self.rewind()
            batches.finish()
            if isinstance(self._adapter, IterableAdapter) and not self._pace.steps:
                self._adapter.after_whole_pass()
        self._pace.warn_if_short(done)
        return result

    def _take(self, batches: Pass) -> Any:
        if self._class_weight is None:
            return batches.take()
        return with_class_weights(unpack_x_y_sample_weight(batches.take()), self._class_weight)
