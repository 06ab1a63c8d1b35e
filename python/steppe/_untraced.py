"""Reports code that has to run without a trace, because it needs a traced tensor's value."""

import os
import traceback
import warnings

from steppe._engine import TraceError, profiler
from steppe._sources import as_text

_LIBRARIES = ("steppe", "keras_steppe", "keras", "numpy", "optree", "contextlib")


class SetUpNeeded(TraceError):
    """The code makes state that a trace cannot, but may well be traceable once that is made."""


class UntracedWarning(UserWarning):
    """A function gives the right result, but its Python code runs on every call."""


def warn_untraced(kind: str, name: str, error: TraceError) -> None:
    """Warns from the innermost line of the user's code that `error` passed through."""
    frames = list(traceback.walk_tb(error.__traceback__))
    frame, line = next(
        (entry for entry in reversed(frames) if _is_users(entry[0].f_globals)), frames[-1]
    )
    path = frame.f_code.co_filename
    # Keras puts the first message in bold, between lines about the layer.
    cause = str(error).rpartition("\x1b[1m")[2].partition("\x1b[0m")[0]
    remedy = "To branch on a tensor inside a trace, use `where` or `cond`."
    reason = as_text(f"{os.path.basename(path)}:{line} needs a tensor's value")
    profiler.note(profiler.Note.UNTRACED, name, reason, remedy)
    message = (
        f"{kind} `{name}` runs untraced, which is slower: {path}:{line} needs a value that a "
        f"trace does not have ({cause}). {remedy}"
    )
    warnings.warn_explicit(message, UntracedWarning, path, line, frame.f_globals.get("__name__"))


def _is_users(namespace: dict[str, object]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] not in _LIBRARIES
