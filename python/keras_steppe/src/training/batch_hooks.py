"""The callbacks' batch hooks, and whether any of them needs every batch."""

from collections.abc import Callable
from typing import Any, Literal

from keras.src.callbacks import BackupAndRestore, CallbackList, ModelCheckpoint, ProgbarLogger
from keras.src.utils.python_utils import is_default

Phase = Literal["train", "test", "predict"]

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
        self.need_every_batch = type(callbacks) is not CallbackList or any(
            _needs_every_batch(callback, name) for callback in callbacks.callbacks for name in names
        )

    def end(self, batch: int, result: Any) -> None:
        self._end(batch, {"outputs": result} if self._phase == "predict" else result)

    def asked_to_stop(self) -> bool:
        return bool(getattr(self._model, _STOP_FLAGS[self._phase]))


def _needs_every_batch(callback: Any, name: str) -> bool:
    """Goes by the function, not the class, so that a subclass's own hook counts."""
    hook = getattr(callback, name, None)
    function = getattr(hook, "__func__", hook)
    if hook is None or is_default(hook) or function in _PROGRESS_HOOKS:
        return False
    return not (function in _SAVING_HOOKS and callback.save_freq == "epoch")
