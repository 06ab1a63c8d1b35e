"""The deterministic side of `make twins`, and the workloads' budgets, at full size."""

import json
from functools import partial

import budgets
import numpy as np
import pytest
import twin_counts as counts
from counting import WORK, Machine, counted, planned_for

import steppe
import steppe.numpy as xp
from bench.twins.pairs import LIMIT, Comparison, Twin
from bench.twins.rows import COMPARISONS, common, recurrent
from bench.workloads import posteriors
from steppe import mcmc

pytestmark = pytest.mark.filterwarnings("ignore::steppe.mcmc.SamplingWarning")


@pytest.mark.parametrize("name", budgets.WORKLOADS)
def test_a_workload_keeps_to_its_budget(name):
    recorded = json.loads(budgets.FILE.read_text())[budgets.entry_of(name)]
    changes = budgets.departures(budgets.WORKLOADS[name](), recorded)
    assert not changes, "If these changes are meant, run `make budgets`."


def test_the_counts_tell_a_step_that_has_left_its_row_blocks():
    """In a cache that holds the whole batch, blocks gain nothing, and so are not used."""
    with planned_for(Machine(2, cache_bytes=1 << 30)):
        model, data = common.mlp(batches=1)
        model.fit(**data, verbose=0)
        unfused = counted(lambda: model.fit(**data, verbose=0))
    recorded = json.loads(budgets.FILE.read_text())["mlp"]["2 threads, 1 MiB"]
    assert unfused["product_flops"] == recorded["product_flops"]
    assert unfused["memory_bytes"] > 2 * recorded["memory_bytes"]


def test_every_row_has_a_comparison():
    assert {comparison.row for comparison in COMPARISONS} == {*range(1, 49), None}


@pytest.mark.parametrize(
    "comparison",
    [
        comparison
        for comparison in COMPARISONS
        if comparison.countable and (comparison.row or 0) < 29
    ],
    ids=lambda c: f"{c.label}-{c.workload}-{c.twins[0].name}",
)
def test_twins_do_the_same_work(comparison):
    assert not counts.faults(comparison)


def test_a_costlier_twin_is_found_out():
    twins = [Twin("A", recurrent.recurrent), Twin("B", partial(recurrent.recurrent, units=160))]
    found = " ".join(counts.faults(Comparison(None, "lstm", twins)))
    assert all(f"B: {name} is" in found for name in ("product_flops", "bytes", "peak_bytes"))


def per_gradient(density, start, **options):
    with planned_for(counts.MACHINE, skips_runs=False):
        return budgets.per_gradient(density, start, **options)


def choice(**sizes):
    density, size = posteriors.choice(xp, np.random.default_rng(0), **sizes)
    return density, np.zeros(size)


def assert_within(b, a, limit=LIMIT, names=(*WORK, "traces", "peak_bytes")):
    assert a["elements"] > 0
    assert {name: b[name] for name in names if b[name] > limit * a[name]} == {}


@pytest.mark.parametrize("kernel", ["hmc", "nuts"])
@pytest.mark.parametrize(("warmup", "draws"), [(0, 20), (20, 0)])
def test_a_sampler_does_the_work_of_its_gradients(kernel, warmup, draws):
    density, start = choice(rows=2000, groups=100)
    options = {"hmc": {"steps": 4}, "nuts": {"max_tree_depth": 3}}[kernel]
    options |= {"warmup": warmup, "draws": draws, "chains": 1, "seed": 0, "progress": False}
    with planned_for(counts.MACHINE, skips_runs=False):
        bare = counted(lambda: steppe.function(steppe.value_and_grad(density))(xp.array(start)))
        run = counted(lambda: mcmc.sample(density, start, kernel, metric="diagonal", **options))
    assert run["programs_compiled"] <= 6
    assert_within({name: run[name] / run["programs_run"] for name in WORK}, bare, 1.4, WORK)


def test_the_number_of_groups_does_not_matter():
    assert_within(per_gradient(*choice(groups=8)), per_gradient(*choice()))


def test_a_constraint_costs_what_its_transform_does():
    def density(x):
        return xp.sum((np.linspace(2, 5, 10_000) - 1) * xp.log(x) - x)

    by_hand = per_gradient(lambda u: density(xp.exp(u)) + xp.sum(u), np.zeros(10_000))
    constrained = per_gradient(density, np.ones(10_000), constraints=mcmc.positive())
    assert_within(constrained, by_hand, names=WORK)


def test_named_scalars_need_no_more_programs_than_a_vector():
    def density(p):
        return sum(-0.5 * (value - i) ** 2 for i, value in enumerate(p.values()))

    vector = per_gradient(lambda q: xp.sum(-0.5 * (q - np.arange(500.0)) ** 2), np.zeros(500))
    named = per_gradient(density, {f"x{i}": 0.0 for i in range(500)})
    assert_within(named, vector, 1, ["traces"])


def test_resumed_runs_take_the_same_gradients_and_compile_nothing_more():
    density, size = posteriors.regression(xp, np.random.default_rng(0), rows=200, columns=10)

    def in_parts(parts):
        options = {"chains": 2, "warmup": 50, "seed": 0, "progress": False}
        run = mcmc.sample(density, np.zeros(size), draws=200 // parts, **options)
        for _ in range(parts - 1):
            run = run.resume(200 // parts, progress=False)

    totals = []
    for parts in (1, 4):
        with planned_for(counts.MACHINE, skips_runs=False):
            totals.append(counted(partial(in_parts, parts)))
    assert_within(totals[1], totals[0], 1.02, [*WORK, "programs_compiled", "peak_bytes"])
