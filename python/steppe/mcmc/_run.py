"""A run of the chains, and its results."""

import contextlib
import operator
import os
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from steppe.mcmc import _diagnostics
from steppe.mcmc._model import ChainStates, Model, Segment
from steppe.mcmc._progress import Choice, Progress
from steppe.mcmc._store import Store
from steppe.mcmc._warnings import SamplingWarning, concerns

# A streamed run holds about this much in memory, and a crash loses about this much of it.
_SEGMENT_BYTES = 16 << 20
_SEGMENT_SECONDS = 5


class Run:
    """The results of `sample`, `resume` or `load`.

    Attributes:
        draws: nested as `init`, or as what `keep` gives, with arrays of (chains, draws, ...).
        stats: arrays of (chains, draws), under ArviZ's names.
        options: the settings of the chains, the seed included.
        interrupted: whether Ctrl-C ended it early.
    """

    def __init__(
        self, segment: Segment, options: dict[str, Any], model: Model | None, store: Store | None
    ) -> None:
        self.draws = segment.draws
        self.stats = segment.stats
        self.options = options
        self.interrupted = segment.interrupted
        self._states = segment.states
        self._model = model
        self._store = store
        self._stored_draws = 0 if store is None else len(store)

    def summary(self) -> "_diagnostics.Summary":
        """Means, deviations, rank-normalised split R-hat, and bulk and tail ESS."""
        return _diagnostics.summarize(self.draws)

    def to_arviz(self) -> Any:
        """The draws and statistics as ArviZ's data structure. Needs ArviZ."""
        return _diagnostics.to_arviz(self.draws, self.stats)

    def resume(
        self,
        draws: int,
        log_density: Callable[..., Any] | None = None,
        init: Any = None,
        *,
        data: Any = None,
        constraints: Any = None,
        keep: Any = None,
        progress: Choice = None,
    ) -> "Run":
        """Gives the next `draws` of each chain: those that a longer run would have given.

        A run that was loaded or unpickled has no model, so pass that as it was passed to `sample`.
        A streamed run goes on in its directory.
        """
        model = self._model
        if log_density is not None and init is not None:
            model = Model(log_density, init, data, constraints, keep, self.options)
        elif model is None:
            raise ValueError("resume: a loaded run has no model, so pass log_density and init")
        elif any(part is not None for part in (log_density, init, data, constraints, keep)):
            raise ValueError(
                "resume: to change the model, pass all of it, log_density and init too"
            )
        if self._store is not None:
            self._store.check_is_at(self._stored_draws)
        return run_chains(model, self.options, draws, self._states, self._store, progress)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": None, "_store": None}

    def __repr__(self) -> str:
        chains, draws = self.stats["lp"].shape
        note = ", interrupted" * self.interrupted
        return f"<Run of {self.options['kernel']}: {chains} chains of {draws} draws{note}>"


def load(directory: str | os.PathLike[str]) -> Run:
    """All draws that were streamed to a directory, as read-only maps of its file."""
    store = Store.open(directory)
    return Run(store.read(), store.options, None, store)


def run_chains(
    model: Model,
    options: dict[str, Any],
    draws: int,
    states: ChainStates,
    store: Store | None,
    shown: Choice,
) -> Run:
    """For `sample` and `resume`, to whose callers it attributes the warnings."""
    if not hasattr(draws, "__index__") or draws < 0:
        raise ValueError(f"sample: draws must be a whole number, at least 0, not {draws!r}")
    draws = operator.index(draws)
    progress = Progress(shown, _iterations(options, states, draws))

    def advance(count: int, start: ChainStates) -> Segment:
        segment = model.run(count, start, progress.reporter())
        if not segment.interrupted:
            divergences = int(np.sum(segment.stats.get("diverging", 0)))
            progress.end_segment(_iterations(options, start, count), divergences)
        return segment

    with contextlib.closing(progress):
        segment = advance(draws, states) if store is None else _stream(advance, draws, store)
    if segment.interrupted:
        stopped = f"Sampling was interrupted after {len(segment)} of {draws} draws a chain."
        messages = [f"{stopped} Those are kept, and `run.resume(draws)` goes on from there."]
    else:
        messages = list(concerns(segment.draws, segment.stats, options))
    for message in messages:
        warnings.warn(message, SamplingWarning, stacklevel=3)
    return Run(segment, options, model, store)


def _iterations(options: dict[str, Any], states: ChainStates, draws: int) -> int:
    cold = options["chains"] - sum(map(bool, states))
    return int(cold * options["warmup"] + options["chains"] * draws * options["thin"])


def _stream(advance: Callable[[int, ChainStates], Segment], draws: int, store: Store) -> Segment:
    first, count, interrupted = len(store), min(draws, 1), False
    while True:
        began, stored = time.monotonic(), len(store)
        segment = advance(count, store.states)
        try:
            store.append(segment)
        except KeyboardInterrupt:
            if len(store) == stored:
                store.append(segment)
            interrupted = True
        left = first + draws - len(store)
        interrupted = left > 0 and (interrupted or segment.interrupted)
        if interrupted or left == 0:
            break
        in_time = int(count * _SEGMENT_SECONDS / max(time.monotonic() - began, 1e-6))
        count = max(1, min(left, in_time, _SEGMENT_BYTES // store.bytes_per_draw()))
        del segment
    result = store.read(first)
    result.interrupted = interrupted
    return result
