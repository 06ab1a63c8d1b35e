"""Choosing a device for a block of code."""

import contextlib
from collections.abc import Iterator

from steppe import _engine
from steppe._traces.strictness import refuse_for_eager_code


@contextlib.contextmanager
def device(name: str) -> Iterator[None]:
    """The programs that this thread runs in the block do so on "cpu", "cuda" or "opencl".

    A program runs when a value is read, and pending assignments run at both ends of the block.
    """
    refuse_for_eager_code()
    _flush()
    with _engine.device_scope(name):
        yield
        _flush()


def _flush() -> None:
    if not _engine.is_tracing():
        _engine.evaluate([])
