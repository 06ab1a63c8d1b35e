"""Tells the user's code from a library's, so that labels and profiles name the user's lines."""

import os
import sys
from collections.abc import Iterable
from types import CodeType, FrameType

from steppe._engine import profiler

_OWN = os.path.dirname(os.path.abspath(__file__))
_LIBRARY_FOLDERS = tuple(
    folder + os.sep
    for folder in (
        _OWN,
        os.path.join(os.path.dirname(_OWN), "keras_steppe"),
        os.path.dirname(os.__file__),
    )
)
_PACKAGE_FOLDERS = frozenset(["site-packages", "dist-packages"])
# Keras may lie anywhere, as after `pip install --target`.
_KERAS_FOLDER = os.path.join(os.sep, "keras", "src", "")
# The packages whose frames may lie between the user's code and the engine.
GO_BETWEENS = frozenset(["steppe", "keras_steppe", "keras", "numpy", "optree", "contextlib"])


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class _FileNames(dict[str, str | None]):
    """From a file's path to its short name, or to None if it is a library's."""

    def __init__(self) -> None:
        self._own: tuple[str, ...] = ()

    def add_own(self, prefixes: Iterable[str]) -> None:
        """Counts files under these paths as the user's, even if they are installed."""
        self._own += tuple(prefixes)

    def __missing__(self, path: str) -> str | None:
        is_library = not path.startswith(self._own) and (
            path.startswith((*_LIBRARY_FOLDERS, "<frozen"))
            or os.path.basename(path) == "_steppe_keras_hook.py"
            or _KERAS_FOLDER in path
            or not _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep))
        )
        name = self[path] = None if is_library else as_text(os.path.basename(path))
        return name


file_names = _FileNames()
profiler.set_file_names(file_names)


def as_text(name: str) -> str:
    """Escapes the bytes of a file name that are not UTF-8, which the engine does not accept."""
    return name.encode(errors="backslashreplace").decode()


def users_frame(frame: FrameType | None) -> FrameType | None:
    """The innermost frame of the user's code, from `frame` outwards."""
    while frame is not None and file_names[frame.f_code.co_filename] is None:
        frame = frame.f_back
    return frame


def line_of(frame: FrameType) -> str:
    return f"{file_names[frame.f_code.co_filename]}:{frame.f_lineno}"


def at_users_line() -> str:
    """Such as ", at train.py:31", for the call that is under way."""
    frame = users_frame(sys._getframe(1))
    return "" if frame is None else f", at {line_of(frame)}"


def defined_at(code: CodeType | None) -> str:
    """Such as " (train.py:12)", and nothing for a library's code."""
    name = code and file_names[code.co_filename]
    return f" ({name}:{code.co_firstlineno})" if code and name else ""
