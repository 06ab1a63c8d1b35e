"""Writing files, and numbers and names as people read them."""

import os
import re

from steppe._engine import profiler

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replaces the file all at once."""
    profiler.replace_file(os.fspath(path), text.encode(errors="backslashreplace"))


def printable(text: str) -> str:
    """With control characters replaced, so that a name cannot steer a terminal."""
    return _UNPRINTABLE.sub("?", text)


def time_text(seconds: float) -> str:
    return profiler.time_text(seconds)


def size_text(size: float) -> str:
    return profiler.size_text(size)
