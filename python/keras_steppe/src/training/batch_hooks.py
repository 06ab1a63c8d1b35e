"""The callbacks' batch hooks, and whether any of them needs every batch."""

import math
import time
from collections.abc import Callable
from typing import Any, Literal

from keras.src.callbacks import BackupAndRestore, CallbackList, ModelCheckpoint, ProgbarLogger
from keras.src.utils.python_utils import is_default

from keras_steppe.src import ranks
from keras_steppe.src.training.profiling import untimed
from steppe._engine import distributed

Phase = Literal["train", "test", "predict"]

# How long steps run without their hooks if no callback needs every batch. It sets how often the
# progress bar is drawn and a stop flag is seen, so it is chosen to look immediate to a person.
_GAP_SECONDS = 0.1

_STOP_FLAGS = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}
_PROGRESS_HOOKS = [getattr(ProgbarLogger, f"on_{phase}_batch_end") for phase in _STOP_FLAGS]
_SAVING_HOOKS = [ModelCheckpoint.on_train_batch_end, BackupAndRestore.on_train_batch_end]


class BatchHooks:
    def __init__(self, model: Any, callbacks: CallbackList, phase: Phase) -> None:
        self._model = model
        self._phase = phase
        names = [f"on_{phase}_batch_begin", f"on_{phase}_batch_end"]
        self.begin: Callable[[int], None] = getattr(callbacks, names[0])
        self._end = getattr(callbacks, names[1])
        if phase == "train":
            names += ["on_batch_begin", "on_batch_end"]
        hooks = [(untimed(callback), name) for callback in callbacks.callbacks for name in names]
        active = [hook for hook in hooks if _needs_every_batch(*hook)]
        own_list = type(callbacks) is not CallbackList
        self.need_every_batch = ranks.on_any("the start of an epoch", own_list or bool(active))
        # A user's hook may change the data or draw random numbers, so no batch is fetched ahead of
        # it.
        self.run_user_code = own_list or any(_is_user_code(*hook) for hook in active)
        # Keras reads the logs even if no hook wants them, and that read would wait for a GPU.
        has_bar = any(isinstance(callback, ProgbarLogger) for callback, _ in hooks)
        self._has_listeners = own_list or bool(active) or has_bar
        self._agreed_steps = 1
        self._last_batch, self._last_time = -1, time.perf_counter()

    def longest_gap(self) -> tuple[float, float]:
        """For how many steps, and for how many seconds, the hooks may go uncalled."""
        return (self._agreed_steps, math.inf) if ranks.are_joined() else (math.inf, _GAP_SECONDS)

    def end(self, batch: int, result: Any) -> bool:
        """Returns whether a callback, on any rank, has asked to stop."""
        if self._has_listeners:
            self._end(batch, {"outputs": result} if self._phase == "predict" else result)
        flag = _STOP_FLAGS[self._phase]
        if ranks.are_joined():
            # The ranks' clocks differ, so they agree on a number of steps in place of a time.
            now = time.perf_counter()
            pace = (now - self._last_time) / (batch - self._last_batch)
            self._last_batch, self._last_time = batch, now
            own = [bool(getattr(self._model, flag)), pace]
            stops, pace = distributed.largest(f"the end of batch {batch}", own)
            self._agreed_steps = math.ceil(_GAP_SECONDS / pace)
            setattr(self._model, flag, bool(stops))
        return bool(getattr(self._model, flag))


def _is_user_code(callback: Any, name: str) -> bool:
    module = getattr(getattr(callback, name), "__module__", None) or ""
    return not (module.startswith("keras.") or getattr(callback, "async_safe", False))


def _needs_every_batch(callback: Any, name: str) -> bool:
    """Goes by the function, not the class, so that a subclass's own hook counts."""
    hook = getattr(callback, name, None)
    function = getattr(hook, "__func__", hook)
    if hook is None or is_default(hook) or function in _PROGRESS_HOOKS:
        return False
    return not (function in _SAVING_HOOKS and callback.save_freq == "epoch")
