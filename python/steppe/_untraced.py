"""Reports code that has to run without a trace, as it needs tensors' values or has effects."""

import os
import sys
import traceback
import warnings
from types import FrameType

from steppe._engine import TraceError, profiler
from steppe._sources import GO_BETWEENS, as_text, package_of, users_frame


class SetUpNeeded(TraceError):
    """The code must run untraced once, to make some state, and may be traceable after that."""


class UntracedWarning(UserWarning):
    """A function gives the right result, but its Python code runs on every call."""


class Reporter:
    """Reports untraced code to the profiler every time, and to the user in one warning."""

    def __init__(self, title: str, *, quiet: bool = False) -> None:
        self.title = title
        self._quiet = quiet

    def needs_value(self, name: str, error: BaseException) -> None:
        """Warns from the innermost line of the user's code that `error` passed through."""
        frames = list(traceback.walk_tb(error.__traceback__))
        frame, line = next(
            (entry for entry in reversed(frames) if package_of(entry[0]) not in GO_BETWEENS),
            frames[-1],
        )
        path = frame.f_code.co_filename
        # Keras puts the first message in bold, between lines about the layer.
        cause = str(error).rpartition("\x1b[1m")[2].partition("\x1b[0m")[0]
        remedy = "To branch on a tensor inside a trace, use `where` or `cond`."
        reason = as_text(f"{os.path.basename(path)}:{line} needs a tensor's value")
        profiler.note(profiler.Note.UNTRACED, name, reason, remedy)
        details = f"{path}:{line} needs a value that a trace does not have ({cause})"
        relief = "Calls in which a few such integers or booleans recur are still replayed."
        self._warn(name, f"{details}. {remedy} {relief}", frame, line)

    def has_effect(self, name: str, effect: str) -> None:
        """Warns from the line that made the call."""
        remedy = "Do that outside it, or use a variable or the engine's random ops."
        profiler.note(profiler.Note.UNTRACED, name, as_text(f"it {effect}"), remedy)
        frame = users_frame(sys._getframe()) or sys._getframe()
        self._warn(name, f"it {effect} on every call. {remedy}", frame, frame.f_lineno)

    def _warn(self, name: str, reason: str, frame: FrameType, line: int) -> None:
        if not self._quiet:
            self._quiet = True
            message = f"{self.title} `{name}` runs untraced, which is slower: {reason}"
            path, module = frame.f_code.co_filename, frame.f_globals.get("__name__")
            warnings.warn_explicit(message, UntracedWarning, path, line, module)
