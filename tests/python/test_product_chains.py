"""A gradient's chain of products is multiplied in a cheap order. The user's order is kept."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import sample


def flops_of(fn, *shapes):
    """Of the compiled form, which must agree with the interpreter."""
    operands = [xp.array(sample(*shape, seed=i)) for i, shape in enumerate(shapes)]
    steppe.config.set_reference_mode(True)
    try:
        expected = [np.asarray(x) for x in steppe.function(fn)(*operands)]
    finally:
        steppe.config.set_reference_mode(False)
    before = steppe.config.counters().product_flops
    found = steppe.function(fn)(*operands)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-9 * abs(other).max())
    return steppe.config.counters().product_flops - before


ROWS, SIDE = 300, 128
FORWARD = 2 * ROWS * SIDE * SIDE
TALL, WIDE = (SIDE, 2), (2, SIDE)


def flops_of_step(merge, shapes, trained=None):
    """Of a layer whose weights `merge` makes, with the gradients of its first operands."""

    def step(x, *parts):
        def loss(*parts):
            return xp.sum(xp.sin(xp.tensordot(x, merge(*parts), 1)))

        return steppe.grad(loss, tuple(range(trained or len(parts))))(*parts)

    return flops_of(step, (ROWS, SIDE), *shapes)


MERGES = {
    "plain": (lambda a, b, w: w + a @ b, TALL, WIDE, (SIDE, SIDE)),
    "scaled": (lambda a, b, w, c: w + c * (a @ b) * 0.5, TALL, WIDE, (SIDE, SIDE), ()),
    "transposed": (lambda a, b: (a @ b).T, TALL, WIDE),
    "three factors": (lambda a, b, c: a @ c @ b, TALL, WIDE, (2, 2)),
    "heads": (lambda a, b: a @ b, (SIDE, 2, 2), (2, SIDE // 2)),
    "joined heads": (lambda a, b: a.reshape(-1, 2) @ b, (SIDE, 1, 2), WIDE),
    "rank 1": (lambda a, b: a @ b, (SIDE, 1), (1, SIDE)),
}


@pytest.mark.parametrize("name", MERGES)
def test_factors_train_without_the_gradient_of_the_merged_weights(name):
    merge, *shapes = MERGES[name]
    assert flops_of_step(merge, shapes, trained=2) < 1.25 * FORWARD


@pytest.mark.parametrize(
    ("merge", "shapes"),
    [
        (lambda a, b, w: w + a @ b, [TALL, WIDE, (SIDE, SIDE)]),
        (lambda a, b: xp.tanh(a @ b), [TALL, WIDE]),
        (lambda a, b: (a @ b).reshape(SIDE, SIDE), [(SIDE // 2, 2), (2, 2 * SIDE)]),
    ],
    ids=["trained too", "through a function", "across axes"],
)
def test_a_gradient_that_is_needed_keeps_its_values(merge, shapes):
    assert flops_of_step(merge, shapes) >= 2 * FORWARD


def test_a_forward_pass_keeps_its_order():
    """Here the other order would overflow."""
    a, b, v = (
        np.full((SIDE, n), x, "float32") for n, x in [(SIDE, 1e-20), (SIDE, 1e20), (2, 1e20)]
    )
    found = steppe.function(lambda a, b, v: a @ b @ v)(a, b, v)
    np.testing.assert_allclose(found, np.full(TALL, SIDE * SIDE * 1e20), rtol=1e-4)
