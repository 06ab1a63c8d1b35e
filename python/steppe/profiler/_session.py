"""Profiling a block of code."""

import contextlib
import os
from collections.abc import Sequence
from typing import Literal, Self

from steppe._engine import profiler
from steppe._sources import as_text
from steppe.profiler._format import Document, parse
from steppe.profiler._lines import LineSampler
from steppe.profiler._profile import Profile
from steppe.profiler._setting import python_setting

_PHASES = {
    "input": profiler.Phase.INPUT,
    "callbacks": profiler.Phase.CALLBACKS,
    "validation": profiler.Phase.VALIDATION,
}


class Profiling(Profile):
    """A context manager, and the profile of its block once that has ended. See `profile`."""

    def __init__(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        _command: Sequence[str] = (),
        _earlier_seconds: float = 0.0,
    ) -> None:
        self._options = (output, [as_text(word) for word in _command], _earlier_seconds)
        self._running: tuple[profiler.Profiler, LineSampler] | None = None
        self._result: Document | None = None

    def __enter__(self) -> Self:
        if self._running is not None:
            raise RuntimeError("profile: this one is running already")
        output, command, earlier_seconds = self._options
        engine = profiler.Profiler(output and os.fspath(output), command, earlier_seconds)
        self._running, self._result = (engine, LineSampler()), None
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        is_normal = error is None or (isinstance(error, SystemExit) and not error.code)
        self._stop("finished" if is_normal else type(error).__name__)

    def _stop(self, outcome: str) -> None:
        if self._running is None:
            return
        (engine, sampler), self._running = self._running, None
        sampler.stop()
        for name, value in python_setting().items():
            engine.describe(name, value)
        self._result = parse(engine.stop(outcome).to_json(), "the profile")

    @property
    def data(self) -> Document:
        if self._result is None:
            raise RuntimeError("profile: the results are there once the `with` block has ended")
        return self._result


def profile(output: str | os.PathLike[str] | None = None) -> Profiling:
    """Profiles a `with` block. With `output`, the JSON is kept up to date there meanwhile."""
    return Profiling(output)


def span(
    phase: Literal["input", "callbacks", "validation"], name: str
) -> contextlib.AbstractContextManager[None]:
    """Gives a `with` block's time to a phase, in a loop of your own. `fit` does so by itself."""
    if phase not in _PHASES:
        raise ValueError(f"span: the phase must be one of {list(_PHASES)}, not {phase!r}")
    return profiler.Span(_PHASES[phase], as_text(name))
