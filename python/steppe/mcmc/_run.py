"""A run of the chains, and its results."""

import contextlib
import operator
import os
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from steppe.mcmc import _checkpoint, _diagnostics
from steppe.mcmc._model import ChainStates, Model, Segment
from steppe.mcmc._progress import Choice, Progress
from steppe.mcmc._store import Store
from steppe.mcmc._warnings import SamplingWarning, concerns, with_cause
from steppe.typing import Array

# A streamed run is written in segments. Their size bounds its memory, and their time bounds the
# work that a crash loses.
_SEGMENT_BYTES = 16 << 20
_SEGMENT_SECONDS = 5


class Run:
    """The results of `sample`, `resume` or `load`.

    Attributes:
        draws: arrays of (chains, draws, ...), nested like `init` or like the result of `keep`.
        stats: arrays of (chains, draws), under ArviZ's names.
        warmup_draws, warmup_stats: the same for the warm-up with `keep_warmup`, and otherwise None.
        options: the settings of the chains, the seed included.
        interrupted: whether Ctrl-C ended it early.
    """

    warmup_draws: Any = None
    warmup_stats: dict[str, Array] | None = None

    def __init__(
        self, segment: Segment, options: dict[str, Any], model: Model | None, store: Store | None
    ) -> None:
        self.draws = segment.draws
        self.stats = segment.stats
        self.warmup_draws = segment.warmup_draws
        self.warmup_stats = segment.warmup_stats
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
        """The draws and statistics as ArviZ's data structure, with a kept warm-up. Needs ArviZ."""
        return _diagnostics.to_arviz(self.draws, self.stats, self.warmup_draws, self.warmup_stats)

    def resume(
        self,
        draws: int,
        log_density: Callable[..., Any] | None = None,
        init: Any = None,
        *,
        data: Any = None,
        constraints: Any = None,
        keep: Any = None,
        starts: Iterable[Any] | None = None,
        progress: Choice = None,
        across_ranks: bool = True,
    ) -> "Run":
        """Returns the next `draws` of each chain, exactly as a longer run would have made them.

        A run that was loaded or unpickled has no model, so pass the model's arguments again, as to
        `sample`. A streamed run continues in its directory.
        """
        model = self._model
        if log_density is not None and init is not None:
            # A saved run that lacks these options was made without these features.
            options = {"on_gpu": False, "max_halvings": 0} | self.options
            model = Model(log_density, init, data, constraints, keep, options, across_ranks, starts)
        elif model is None:
            raise ValueError("resume: a loaded run has no model, so pass log_density and init")
        elif any(part is not None for part in (log_density, init, data, constraints, keep, starts)):
            raise ValueError(
                "resume: to change the model, pass all of it, log_density and init too"
            )
        check_count(draws)
        return run_chains(
            model, self.options, draws, self._states, self._store, progress, self._stored_draws
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_model": None, "_store": None, "version": _checkpoint.VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.pop("version", None)) != _checkpoint.VERSION:
            raise _checkpoint.other_version("This pickled run", _checkpoint.FORMAT, version)
        self.__dict__.update(state)

    def __repr__(self) -> str:
        chains, draws = self.stats["lp"].shape
        note = ", interrupted" * self.interrupted
        return f"<Run of {self.options['kernel']}: {chains} chains of {draws} draws{note}>"


def load(directory: str | os.PathLike[str]) -> Run:
    """The run that was streamed to `directory`. Its arrays are read-only memory maps."""
    store = Store.open(directory)
    return Run(store.read(), store.options, None, store)


def check_count(draws: Any) -> None:
    if not hasattr(draws, "__index__") or draws < 0:
        raise ValueError(f"sample: draws must be a whole number, at least 0, not {draws!r}")


def run_chains(
    model: Model,
    options: dict[str, Any],
    draws: int,
    states: ChainStates,
    store: Store | None,
    shown: Choice,
    stored: int = 0,
) -> Run:
    """Runs the chains for `sample` or `resume`. Warnings point at the caller of those."""
    draws = operator.index(draws)
    progress = Progress(shown if model.leads else False, _iterations(options, states, draws))
    non_finite_gradient = ""

    def advance(count: int, start: ChainStates) -> Segment:
        nonlocal non_finite_gradient
        segment = model.run(count, start, progress.reporter())
        non_finite_gradient = non_finite_gradient or segment.non_finite_gradient
        try:
            if not segment.interrupted:
                divergences = int(np.sum(segment.stats.get("diverging", 0)))
                progress.end_segment(_iterations(options, start, count), divergences)
        except KeyboardInterrupt:
            segment.interrupted = True
        return segment

    with contextlib.closing(progress):
        if store is None:
            segment = advance(draws, states)
        else:
            store = _stream_on_ranks(model, advance, draws, store, stored)
            segment = store.read(stored)
    segment.interrupted = len(segment) < draws or (
        options["warmup"] > 0 and not all(segment.states)
    )
    if segment.interrupted:
        stopped = f"Sampling was interrupted after {len(segment)} of {draws} draws a chain."
        messages = [f"{stopped} Those are kept, and `run.resume(draws)` goes on from there."]
    elif not model.leads:
        messages = []
    else:
        try:
            parts = [segment] if store is None else store.read_in_parts(stored)
            messages = list(concerns(parts, len(segment), options))
            messages = with_cause(messages, non_finite_gradient)
        except KeyboardInterrupt:
            messages = ["The checks of the draws were interrupted. See `run.summary()`."]
    for message in messages:
        warnings.warn(message, SamplingWarning, stacklevel=3)
    return Run(segment, options, model, store)


def _iterations(options: dict[str, Any], states: ChainStates, draws: int) -> int:
    cold = options["chains"] - sum(map(bool, states))
    return int(cold * options["warmup"] + options["chains"] * draws * options["thin"])


def _stream_on_ranks(
    model: Model,
    advance: Callable[[int, ChainStates], Segment],
    draws: int,
    store: Store,
    stored: int,
) -> Store:
    """The first rank writes, and tells the others how long each segment is."""
    if model.leads:
        with store.writing(stored, model.empty_run()):
            _stream(lambda count, start: advance(model.once(lambda: count), start), draws, store)
        model.once(lambda: -1)
    else:
        states = store.states
        while (count := model.once(int)) >= 0:
            states = advance(count, states).states
    return model.once(lambda: store)


def _stream(advance: Callable[[int, ChainStates], Segment], draws: int, store: Store) -> None:
    """Stops early at Ctrl-C. The first segment is short, so that the warm-up is saved at once."""
    end, count = len(store) + draws, min(draws, 1)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            began, stored = time.monotonic(), len(store)
            segment = advance(count, store.states)
            try:
                store.append(segment)
            except KeyboardInterrupt:
                if len(store) == stored:
                    store.append(segment)
                return
            if segment.interrupted or len(store) == end:
                return
            in_time = int(count * _SEGMENT_SECONDS / max(time.monotonic() - began, 1e-6))
            count = max(1, min(end - len(store), in_time, _SEGMENT_BYTES // store.bytes_per_draw()))
            del segment
