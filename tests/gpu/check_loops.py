"""Loops that run as one kernel, against the CPU."""

import os
import re

import numpy as np
import pytest
from loop_bodies import CELLS, gated, random_cell, with_gradients
from on_gpu import assert_near, counting

import steppe
import steppe.numpy as xp

ON_OPENCL = (os.environ.get("STEPPE_DEVICE") or "opencl").startswith("opencl")


def cases(every):
    """PoCL takes seconds to compile a loop, and so gets one in three."""
    return list(every)[:: 3 if ON_OPENCL else 1]


def loop_kernels(run, tolerance=1e-4):
    """Checks the results, and gives the program's lines for its loops, all of which are kernels."""
    found = run()
    program = steppe.config.last_program()
    with steppe.device("cpu"):
        assert_near(found, run(), tolerance)
    assert "scan over" not in program
    return re.findall(r"^loop of .*", program, re.MULTILINE)


@pytest.mark.parametrize("name", cases(CELLS))
def test_a_cell_is_one_kernel_each_way(name):
    assert len(loop_kernels(with_gradients(CELLS[name], (9, 21)))) == 2


@pytest.mark.parametrize(
    ("shape", "options", "tolerance"),
    cases(
        [
            ((1, 3), {}, 1e-4),
            ((17,), {"reverse": True}, 1e-4),
            ((700, 5), {"steps": 2}, 1e-4),
            ((3, 4, 9), {"steps": 1}, 1e-4),
            ((5, 18), {"dtype": "float64"}, 1e-12),
            ((45, 35), {"dtype": "float16"}, 1e-2),
            ((5, 18), {"dtype": "bfloat16"}, 8e-2),
        ]
    ),
    ids=str,
)
def test_other_shapes_and_dtypes(shape, options, tolerance):
    loop_kernels(with_gradients(CELLS["lstm"], shape, **options), tolerance)


@pytest.mark.parametrize(
    ("name", "shape"), cases([("lstm", (3, 203)), ("normalised_lstm", (2, 260))])
)
def test_weights_that_exceed_a_multiprocessor(name, shape):
    kernels = loop_kernels(with_gradients(CELLS[name], shape, steps=4))
    # OpenCL's groups cannot wait for each other.
    assert ["teams of 1 x" in line for line in kernels] == [ON_OPENCL] * 2


def test_a_stack_of_cells_has_more_arguments_than_other_kernels():
    def stack(h, c, x, weights):
        for _ in range(2 if ON_OPENCL else 9):
            h, c = CELLS["lstm"](h, c, x, weights)
        return h, c

    assert len(loop_kernels(with_gradients(stack, (2, 4)))) == 2


@pytest.mark.parametrize("seed", cases(range(12)))
def test_a_random_cell(seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.choice([1, 2, 7, 30])), int(rng.integers(1, 70)))
    loop_kernels(with_gradients(random_cell(seed), shape, reverse=seed % 2 == 1))


def test_a_cell_that_joins_its_input_to_its_state_keeps_only_the_state_s_weights():
    def joined(h, c, x, weights):
        return gated(xp.concatenate([x, h], -1) @ weights(80, 160), c)

    def packed_weights(cell):
        loop_kernels(with_gradients(cell, (3, 40)))
        with_gradients(cell, (3, 40))()
        return re.findall(r"^pack .*(\(\d.*?\))", steppe.config.last_program(), re.MULTILINE)

    expected = packed_weights(CELLS["lstm"])
    assert len(expected) == 2
    assert packed_weights(joined) == expected


def test_each_step_draws_its_own_numbers():
    def walk():
        def step(state, x):
            key, own = steppe.random.split(state[0])
            h = xp.tanh(state[1] @ x + steppe.random.uniform(own, (6, 10)))
            return (key, h), h

        start = steppe.random.key(0), xp.zeros((6, 10))
        return steppe.scan(step, start, xp.ones((5, 10, 10)) / 10)[1].numpy()

    assert len(loop_kernels(walk)) == 1


def test_a_bad_index_in_a_loop_raises():
    table = xp.asarray([1, 2, 9, 0])
    with pytest.raises(IndexError, match="9"):
        steppe.scan(lambda i, _: (table[i], None), xp.asarray([0, 3]), length=4)[0].numpy()


def test_a_new_length_compiles_nothing():
    def run(steps):
        weights, xs = np.eye(16, dtype="f"), np.ones((steps, 4, 16), "f")
        with counting() as counts:
            steppe.scan(lambda h, x: (xp.tanh(h @ weights + x), h), xs[0], xs)[1].numpy()
        return counts.kernels_compiled

    assert run(9) > 0
    assert [run(steps) for steps in (4, 16, 64, 100)] == [0] * 4
