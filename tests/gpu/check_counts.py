"""What a GPU is asked to do, in counts that do not depend on the card."""

import contextlib
import re
from functools import partial
from unittest import mock

import keras
import numpy as np
import pytest
from counting import Machine, planned_for
from keras import layers
from on_gpu import SMALL, counting, workload
from twin_counts import MACHINE

import steppe
from bench.twins.rows import COMPARISONS
from bench.twins.rows.machine import training
from bench.workloads import posteriors
from steppe import _engine

# Those that twins.md marks as equal, up to the samplers. Row 23 is about forked children, which
# cannot use a GPU, and row 27 only about the time to the first draw.
EQUAL_ROWS = {1, 2, 3, 5, 9, 11, 14, 15, 16, 17, 19, 20, 21}


@contextlib.contextmanager
def smaller_sampling():
    def in_small(model, **sizes):
        return lambda xp, rng, **_: model(xp, rng, **sizes)

    models = {
        "choice": in_small(posteriors.choice, rows=80, groups=4, classes=4),
        "regression": in_small(posteriors.regression, rows=100, columns=3),
    }
    sample, resume = steppe.mcmc.sample, steppe.mcmc.Run.resume

    def fewer(count):
        return count // 100 if count >= 200 else count // 4

    def short_sample(*model, warmup, draws, **options):
        # Each run of a program then takes one gradient.
        options |= {"warmup": fewer(warmup), "draws": fewer(draws), "integrator": "leapfrog"}
        return sample(*model, **options)

    def short_resume(run, draws, **options):
        return resume(run, fewer(draws), **options)

    with (
        mock.patch.multiple(posteriors, **models),
        mock.patch("steppe.mcmc.sample", short_sample),
        mock.patch("steppe.mcmc.Run.resume", short_resume),
    ):
        yield


def steady_counts(model, x, y, batch, steps):
    """Those of so many steps in one call of the batch loop, as `fit` makes it."""
    arrays = [np.concatenate([part[:batch]] * steps) for part in (x, y)]
    model.fit(*arrays, batch, verbose=0)
    structure = steppe._tree.flatten((x, y))[1]
    specs = [((batch, *part.shape[1:]), part.dtype.name) for part in arrays]
    trace = model.make_train_function().traced(structure, specs).trace
    _engine.run_batches(trace, arrays, None, 0, steps, np.inf, None)
    with counting() as counts:
        _engine.run_batches(trace, arrays, None, 0, steps, np.inf, None)
    assert counts.programs_run == steps
    return counts, sum(part.nbytes for part in arrays)


@pytest.mark.parametrize(
    ("name", "policy"), [("small", "float32"), ("lstm", "float32"), ("lstm", "mixed_float16")]
)
def test_a_steady_step_neither_allocates_nor_waits(name, policy):
    odd_width = {"units": 30} if policy != "float32" else {}
    model, data = workload(name, policy, **SMALL[name] | odd_width)
    counts, batch_bytes = steady_counts(model, data["x"], data["y"], data["batch_size"], 20)
    assert counts.device_allocations == counts.kernels_compiled == counts.host_ops == 0
    # Only the batches go up. At the very end the host asks once whether an index was bad.
    assert counts.uploaded_bytes == batch_bytes
    assert counts.device_waits <= 1
    assert counts.downloaded_bytes <= 12


def launches_of_a_step(name, policy="float32", **sizes):
    with planned_for(MACHINE):
        model, data = workload(name, policy, **sizes)
        rows = data["batch_size"]
        batch = keras.tree.map_structure(lambda a: a[:rows], (data["x"], data["y"]))
        model.train_on_batch(*batch)
        with counting() as counts:
            model.train_on_batch(*batch)
    return counts.launches


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"units": 150},
        {"dropout": 0.1},
        {"recurrent_dropout": 0.1},
        {"dropout": 0.1, "recurrent_dropout": 0.1, "return_sequences": True, "units": 150},
        {"activation": "relu", "use_bias": False},
        {"go_backwards": True, "return_sequences": True},
        {"unroll": True, "units": 149},
        {"stateful": True},
    ],
    ids=str,
)
def test_an_lstm_is_one_kernel_each_way(options, masked, policy):
    with planned_for(MACHINE):
        keras.config.set_dtype_policy(policy)
        stack = [layers.Masking()] * masked + [layers.LSTM(**{"units": 128} | options)]
        model = keras.Sequential(
            [keras.Input((50, 40), 64), layers.Dense(40), *stack, layers.Dense(1)]
        )
        model.compile("adam", "mse")
        model.train_on_batch(np.zeros((64, 50, 40)), np.zeros((64, *model.output_shape[1:])))
        program = steppe.config.last_program()
    assert len(re.findall(r"^loop of 50 steps in one kernel", program, re.MULTILINE)) == 2
    assert "scan over" not in program


@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
@pytest.mark.parametrize(
    "options", [{}, {"dropout": 0.1, "recurrent_dropout": 0.1}, {"cell": "GRU"}], ids=str
)
def test_a_step_of_lstm_makes_sixty_launches_at_most(options, policy):
    for steps in (30, 1000):
        assert 0 < launches_of_a_step("lstm", policy, steps=steps, **options) <= 60


def test_recurrent_dropout_takes_little_more_memory():
    def workspace(**options):
        launches_of_a_step("lstm", **options)
        return int(re.search(r"workspace: (\d+)", steppe.config.last_program())[1])

    assert workspace(recurrent_dropout=0.1) <= 1.15 * workspace()


def test_the_launches_of_forecast_do_not_grow_with_its_length():
    short, long = (launches_of_a_step("forecast", steps=n, rows=600) for n in (60, 240))
    assert 0 < long <= short


def steady_launches(prepare, machine=MACHINE):
    with planned_for(machine):
        program = prepare()
        for run in (program.first_run or program.run, program.run):
            run()
        with counting() as counts:
            program.run()
    return counts.launches


def assert_alike(launches, limits=None):
    print(launches)
    a = next(iter(launches.values()))
    assert a > 0
    most = dict.fromkeys(launches, 1.15) | (limits or {})
    assert {n: b for n, b in launches.items() if not 0.85 * a <= b <= most[n] * a} == {}, a


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "comparison",
    [c for c in COMPARISONS if c.row in EQUAL_ROWS],
    ids=lambda c: f"{c.row}-{c.workload}",
)
def test_equal_twins_launch_equally_many_kernels(comparison):
    launches = {twin.name: steady_launches(twin.prepare) for twin in comparison.twins}
    assert_alike(launches, {twin.name: twin.limit for twin in comparison.twins})


def test_the_host_s_cores_do_not_change_the_launches():
    """Row 22."""
    lstm = partial(training, "lstm")
    assert_alike({n: steady_launches(lstm, Machine(n, MACHINE.cache_bytes)) for n in (1, 2, 16)})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("row", [24, 26, 28])
def test_equal_samplers_launch_equally_many_kernels_for_a_gradient(row):
    """These need real values, and so really run, on fewer rows and for fewer draws."""
    launches = {}
    (comparison,) = (each for each in COMPARISONS if each.row == row)
    for twin in comparison.twins:
        with smaller_sampling():
            program = twin.prepare()
            with counting() as counts:
                program.run()
        # The host runs `keep` once for each draw.
        (draws,) = program.result()
        kept = draws.shape[0] * draws.shape[1] if draws.ndim > 1 else 0
        launches[twin.name] = counts.launches / (counts.programs_run - kept)
    assert_alike(launches)
