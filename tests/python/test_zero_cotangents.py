"""A zero cotangent stays zero, whatever the slope, and any other shows a NaN."""

import itertools

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from edge_calls import all_ops, calls_of, op_and_namesake
from steppe import nn

HARD = np.array([0, -0.0, 1, -1, -2, 1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan])


def floats_like(result, x):
    return isinstance(result, steppe.Tensor) and (result.shape, result.dtype) == (x.shape, x.dtype)


def shape_keeping_ops(arity):
    """Every public op that makes a vector of floats of `arity` such vectors."""
    x = xp.array([0.3, 0.5, 0.7, 0.9, 1.1])
    for name in all_ops():
        if name.startswith(("xp.", "nn.", "logp.")):
            arguments, _ = next(calls_of(name), ((), {}))
            if len(arguments) != arity:
                continue
            try:
                result = op_and_namesake(name)[0](*[x] * arity)
            except (TypeError, ValueError, IndexError):
                continue
            if floats_like(result, x):
                yield name, arity


# The first has a shape that depends on the values, and the second no gradient.
LEFT_OUT = {"xp.unique", "xp.from_dlpack"}
OPS = [op for arity in (1, 2, 3) for op in shape_keeping_ops(arity) if op[0] not in LEFT_OUT]


def hard_operands(arity, dtype):
    with np.errstate(over="ignore"):
        return [
            np.array(x).astype(dtype)
            for x in zip(*itertools.product(HARD, repeat=arity), strict=True)
        ]


def gradients(fn, operands):
    with steppe.GradientTape() as tape:
        tape.watch(operands)
        loss = fn(*operands)
    return tape.gradient(loss, operands, unconnected_gradients="zero")


def assert_zeros(tensors):
    for tensor in tensors:
        np.testing.assert_array_equal(tensor.numpy(), 0)


def test_the_table_has_primitives_and_composites():
    wanted = {"xp.sqrt", "xp.power", "xp.divide", "xp.logaddexp", "xp.hypot", "nn.gelu"}
    assert wanted <= {name for name, _ in OPS}
    assert len(OPS) > 100


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize(("name", "arity"), OPS)
def test_every_op_in_a_branch_not_taken_or_with_no_weight(name, arity, dtype):
    op = op_and_namesake(name)[0]
    operands = [xp.array(x) for x in hard_operands(arity, dtype)]
    never = xp.array(np.zeros(len(operands[0]), bool))
    weights = xp.array(np.zeros(len(operands[0]), dtype))
    for masked in (lambda *x: xp.where(never, op(*x), 0), lambda *x: weights * op(*x)):
        assert_zeros(gradients(masked, operands))
        if dtype == "float32":
            second = gradients(lambda *x, f=masked: sum(gradients(f, list(x))), operands)
            assert_zeros(second)


ROW_OPS = {
    "norm": lambda x: xp.linalg.norm(x, axis=1),
    "norm 3": lambda x: xp.linalg.norm(x, 3, axis=1),
    "std": lambda x: xp.std(x, 1),
    "max": lambda x: xp.max(x, 1),
    "prod": lambda x: xp.prod(x, 1),
    "cumprod": lambda x: xp.cumprod(x, 1)[:, -1],
    "logsumexp": lambda x: xp.logsumexp(x, 1),
    "softmax": lambda x: nn.softmax(x)[:, 0],
    "cosine": lambda x: xp.sum(x, 1) / xp.sqrt(xp.sum(x * x, 1)),
    "frames": lambda x: xp.sum(xp.fft.extract_sequences(x, 2, 1) ** 2, (1, 2)),
}


@pytest.mark.parametrize("name", ROW_OPS)
def test_a_row_without_weight_leaves_the_others_as_they_are(name):
    good = np.float32([[1, 2, 3], [0.5, -1, 4]])
    bad = np.float32([[0, 0, 0], [np.nan, 1, 2], [np.inf, -np.inf, 0], [-np.inf] * 3])
    weights = np.float32([1, 2, 0, 0, 0, 0])
    (found,) = gradients(lambda x: weights * ROW_OPS[name](x), [xp.array(np.vstack([good, bad]))])
    (wanted,) = gradients(lambda x: weights[:2] * ROW_OPS[name](x), [xp.array(good)])
    np.testing.assert_allclose(found.numpy(), np.vstack([wanted, np.zeros_like(bad)]), 1e-6)


def in_a_scan(fn):
    return lambda x: steppe.scan(lambda total, row: (total + fn(row), None), xp.zeros(()), x)[0]


def in_a_cond(fn):
    return lambda x: steppe.cond(x[0] < 9, lambda: xp.sum(fn(x)), lambda: xp.sum(x))


def in_a_while_loop(fn):
    def total(x):
        def step(state):
            return state[0] + 1, state[1] + fn(x[state[0]])

        return steppe.while_loop(lambda state: state[0] < 3, step, (0, xp.zeros(())), 5)[1]

    return total


@pytest.mark.parametrize(
    "place",
    [
        in_a_scan,
        in_a_cond,
        in_a_while_loop,
        steppe.function,
        steppe.remat,
        lambda fn: lambda x: fn(x[0]) + fn(x[1]) + fn(x[2]),
    ],
)
def test_first_and_second_derivatives_wherever_the_branch_stands(place):
    fn = place(lambda x: xp.where(x > 0, xp.sqrt(x) + xp.log(x) / x, x * x))
    first = steppe.grad(lambda x: xp.sum(fn(x)))
    second = steppe.grad(lambda x: xp.sum(first(x)))
    x = xp.array([-3.0, 0.0, 1.0], "float32")
    np.testing.assert_allclose(first(x), [-6, 0, 1.5], 1e-6)
    np.testing.assert_allclose(second(x), [2, 2, -3.25], 1e-6)


def test_a_fault_with_any_weight_shows():
    x = xp.array([0.0, -1.0, np.nan, 0.0, 4.0], "float32")
    weights = np.float32([1e-20, 1, 1, np.nan, np.inf])
    (found,) = gradients(lambda x: weights * xp.sqrt(x), [x])
    np.testing.assert_array_equal(found, [np.inf, np.nan, np.nan, np.nan, np.inf])
    # The cotangent is infinite, and it is the slope that is zero.
    (found,) = gradients(lambda x: xp.sqrt(x * x), [x])
    np.testing.assert_array_equal(found, [np.nan, -1, np.nan, np.nan, 1])


@pytest.mark.parametrize("op", [xp.log, xp.log1p, xp.sqrt])
def test_an_overflow_that_counts_is_not_hidden_by_a_flat_slope(op):
    x = xp.array([100.0, 100.0], "float32")
    (found,) = gradients(lambda x: np.float32([1, 0]) * op(1 + xp.exp(x)), [x])
    np.testing.assert_array_equal(found, [np.nan, 0])


def test_the_derivative_by_a_weight_of_zero_is_still_the_slope():
    def slope(weight):
        return steppe.grad(lambda x: weight * xp.log(x) * x)(xp.array(1.0))

    assert steppe.grad(slope)(xp.array(0.0)).item() == 1


def test_a_sampler_passes_through_a_branch_not_taken():
    def log_density(q):
        return -0.5 * q * q + 1e-3 * xp.where(q > 1, xp.sqrt(q), 1)

    run = steppe.mcmc.sample(log_density, np.array(-1.0), chains=1, warmup=200, draws=500, seed=0)
    assert abs(run.draws.mean()) < 0.3
    assert 0.7 < run.draws.std() < 1.3
