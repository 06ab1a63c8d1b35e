"""The progress bar."""

import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

Choice: TypeAlias = bool | Callable[[int, int], object] | None

# By default, a run shorter than this shows no bar, and so never imports rich.
_QUIET_SECONDS = 0.5


class Progress:
    """Adds up the engine's reports over the segments of one run."""

    def __init__(self, choice: Choice, iterations: int) -> None:
        self._shown_from = time.monotonic() + _QUIET_SECONDS * (choice is None)
        if choice is None:
            choice = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._choice = choice
        self._iterations = iterations
        self._earlier = self._earlier_divergences = 0
        self._bar: Any = None

    def reporter(self) -> Callable[[int, int, bool], None] | None:
        return self._report if self._choice else None

    def end_segment(self, iterations: int, divergences: int) -> None:
        self._earlier += iterations
        self._earlier_divergences += divergences
        if self._choice:
            self._report(0, 0, False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def _report(self, iterations: int, divergences: int, warming_up: bool) -> None:
        done = min(self._earlier + iterations, self._iterations)
        if callable(self._choice):
            self._choice(done, self._iterations)
        elif time.monotonic() >= self._shown_from:
            self._bar = self._bar or _start_bar(self._iterations)
            self._bar.update(
                self._bar.task_ids[0],
                completed=done,
                description="Warming up" if warming_up else "Sampling  ",
                divergences=self._earlier_divergences + divergences,
                refresh=True,
            )


def _start_bar(iterations: int) -> Any:
    from rich import console, progress

    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        "{task.fields[divergences]} divergences",
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console.Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
    )
    bar.add_task("", total=iterations, divergences=0)
    bar.start()
    return bar
