"""Tells a running profile what `fit` spends its time on. With none running, it changes nothing."""

import contextlib
from collections.abc import Callable
from typing import Any

from keras.src.utils.python_utils import is_default

from steppe._engine import profiler
from steppe._sources import as_text, defined_at

Span = contextlib.AbstractContextManager[None]

_NO_SPAN: Span = contextlib.nullcontext()
_HOOKS = [
    f"on_{moment}_{edge}"
    for moment in "train test predict epoch batch train_batch test_batch predict_batch".split()
    for edge in ("begin", "end")
]


def validating() -> Span:
    return profiler.Span(profiler.Phase.VALIDATION, "validation")


def waiting_for(source: Any) -> Callable[[], Span]:
    """Gives spans for the time that a source of batches takes."""
    if not profiler.is_profiling():
        return lambda: _NO_SPAN
    if code := getattr(source, "gi_code", None):
        name = f"the generator `{code.co_name}`{defined_at(code)}"
    else:
        method = getattr(source, "__getitem__", None) or getattr(source, "__next__", None)
        name = f"the data set `{type(source).__name__}`{defined_at(_code_of(method))}"
    return lambda: profiler.Span(profiler.Phase.INPUT, as_text(name))


class _TimedCallback:
    """Stands in a CallbackList for one callback, which itself stays as it is."""

    def __init__(self, callback: Any) -> None:
        self.untimed = callback
        for name in _HOOKS:
            if (hook := getattr(callback, name, None)) is not None:
                setattr(self, name, _timed(callback, name, hook))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.untimed, name)


def time_callbacks(callback_list: Any) -> None:
    """Wraps each callback in timers. Only for a list that `fit` has made, which no user sees."""
    if profiler.is_profiling():
        callback_list.callbacks = [_TimedCallback(each) for each in callback_list.callbacks]


def untimed(callback: Any) -> Any:
    return callback.untimed if isinstance(callback, _TimedCallback) else callback


def _timed(callback: Any, name: str, hook: Any) -> Any:
    if is_default(hook):
        # By default `on_train_batch_end` calls `on_batch_end`, and likewise for the beginning.
        name = name.replace("_train_batch_", "_batch_")
        if is_default(getattr(callback, name, hook)):
            return hook
    place = defined_at(_code_of(getattr(callback, name)))
    title = as_text(f"the callback `{type(callback).__name__}.{name}`{place}")

    def timed(*args: Any, **kwargs: Any) -> Any:
        with profiler.Span(profiler.Phase.CALLBACKS, title):
            return hook(*args, **kwargs)

    return timed


def _code_of(function: Any) -> Any:
    return getattr(function, "__code__", None)


def reason_for_trace(kind: Any, previous: Any) -> tuple[str, str]:
    """A cause and a remedy, from the kinds of this batch and of the last one traced."""
    if previous is None:
        remedy = "Build and compile it once. To change the learning rate, assign to it."
        return "the model is built or compiled anew each time", remedy
    if kind != previous:
        return "the shape of its batches changes", "Pad or bucket the batches to a few shapes."
    return "the model keeps changing between steps", "Keep what changes in a variable."


def note_eager(name: str) -> None:
    cause = "the model is compiled with `run_eagerly=True`"
    profiler.note(profiler.Note.UNTRACED, name, cause, "Leave that out, except to debug.")


def note_collecting(name: str) -> None:
    profiler.note(profiler.Note.COLLECTS, name)
