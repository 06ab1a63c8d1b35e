"""Rows 24 to 28: sampling. steppe's programs are those of sampling_twins.py."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from twins.pairs import LIMIT, Comparison, Program, Twin
from twins.rows.common import BACKEND, engine

WORKLOADS = {24: "choice", 25: "choice", 26: "gammas", 28: "regression"}


def adapted(prepare: Callable[[], Callable[[], Any]]) -> Program:
    sample, results = prepare(), []

    def run() -> None:
        results[:] = [np.asarray(sample())]

    return Program(run, lambda: results, gradients=lambda: engine.config.counters().programs_run)


def on_steppe() -> list[Comparison]:
    import sampling_twins

    def per_gradient(row: int) -> Comparison:
        given = sampling_twins.TWINS[str(row)]
        twins = [
            Twin(
                t.name,
                partial(adapted, t.prepare),
                t.limit,
                memory_limit=LIMIT if t.same_memory else None,
            )
            for t in given
        ]
        return Comparison(
            row, WORKLOADS[row], twins, any(t.same_result for t in given), countable=False
        )

    def one_vector() -> Program:
        means = np.arange(500.0)
        options = {"chains": 4, "warmup": 1000, "draws": 1, "keep": None}
        return Program(
            sampling_twins.sampling(
                lambda q: engine.numpy.sum(-0.5 * (q - means) ** 2), np.zeros(500), **options
            )
        )

    name, first_draw, seconds = sampling_twins.FIRST_DRAWS["27"]
    first_draws = [
        Twin("first draw of a vector of 500", one_vector),
        Twin(name, lambda: Program(first_draw), None, first_seconds=seconds, memory_limit=None),
    ]
    return [
        *map(per_gradient, WORKLOADS),
        Comparison(27, "normals", first_draws, False, countable=False),
    ]


def on_numpyro() -> list[Comparison]:
    from twins.rows import numpyro_samplers

    return numpyro_samplers.COMPARISONS


COMPARISONS = {"steppe": on_steppe, "jax": on_numpyro}.get(BACKEND, list)()
