"""Choosing a device for a block of code."""

import contextlib
from collections.abc import Iterator

from steppe import _engine
from steppe._traces.strictness import refuse_for_eager_code


@contextlib.contextmanager
def device(name: str) -> Iterator[None]:
    """Runs this thread's programs on "cpu", "cuda" or "opencl" inside a `with` block.

    A program runs when a value is read, so read results inside the block. Pending assignments run
    when the block is entered and when it is left.
    """
    refuse_for_eager_code()
    _flush()
    with _engine.device_scope(name):
        yield
        _flush()


def _flush() -> None:
    if not _engine.is_tracing():
        _engine.evaluate([])
