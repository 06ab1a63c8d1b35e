"""`tf.train.CheckpointManager`."""

import os
import time
from collections.abc import Callable
from typing import Any

from steppe.tf.train import _files
from steppe.tf.train._checkpoint import Checkpoint
from steppe.tf.train._state import CheckpointState, get_checkpoint_state, write_state


class CheckpointManager:
    """Keeps the latest checkpoints of a folder, and carries on from those that it finds there."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], object] | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"CheckpointManager: max_to_keep must be positive, not {max_to_keep}")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("CheckpointManager: a checkpoint_interval needs a step_counter")
        self.checkpoint, self.directory = checkpoint, os.fsdecode(directory)
        self.checkpoint_interval = checkpoint_interval
        self._prefix = os.path.join(self.directory, checkpoint_name)
        self._most, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        self._step_counter, self._init_fn = step_counter, init_fn
        self._last_step: int | None = None
        state = get_checkpoint_state(self.directory)
        self.latest_checkpoint = state.model_checkpoint_path if state else None
        self._preserved_at = state.last_preserved_timestamp if state else time.time() - 1
        # The checkpoints that may be deleted, oldest first, with the times when they were saved.
        self._times: dict[str, float] = {}
        if state is not None:
            paths, times = state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps
            listed = zip(paths, times, strict=False)
            self._times = {path: at for path, at in listed if at > self._preserved_at}

    @property
    def checkpoints(self) -> list[str]:
        return list(self._times)

    def save(
        self, checkpoint_number: Any = None, check_interval: bool = True, options: Any = None
    ) -> str | None:
        """Saves a checkpoint. Old ones are deleted only after it is complete and listed."""
        step = None if self.checkpoint_interval is None else int(self._step_counter)
        if step is not None and self._last_step is not None:
            due = self._last_step + (self.checkpoint_interval or 0)
            if step == self._last_step or (check_interval and step < due):
                return None
        path = self.checkpoint._write_numbered(self._prefix, checkpoint_number)
        self._times.pop(path, None)
        self._times[path], self.latest_checkpoint, self._last_step = time.time(), path, step
        surplus = self._sweep()

        def record() -> None:
            times = list(self._times.values())
            state = CheckpointState(path, self.checkpoints, times, self._preserved_at)
            write_state(self.directory, state)
            for prefix in surplus:
                _files.remove(prefix)

        _files.once(path, record)
        return path

    def _sweep(self) -> list[str]:
        surplus = []
        while self._most is not None and len(self._times) > self._most:
            path = next(iter(self._times))
            at = self._times.pop(path)
            if self._hours and at - 3600 * self._hours >= self._preserved_at:
                self._preserved_at = at
            else:
                surplus.append(path)
        return surplus

    def restore_or_initialize(self) -> str | None:
        if self.latest_checkpoint is not None:
            self.checkpoint.restore(self.latest_checkpoint)
            if self.checkpoint_interval is not None:
                self._last_step = int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint

    def sync(self) -> None:
        """Does nothing: a save has finished when it returns."""
