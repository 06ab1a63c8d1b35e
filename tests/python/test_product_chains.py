"""A chain of products is multiplied in a cheap order, however it was written."""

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


SQUARE, THIN = (96, 96), (96, 2)
FULL = 2 * 96**3

CHAINS = {
    "left": (lambda a, b, v: [a @ b @ v], SQUARE, SQUARE, THIN),
    "right": (lambda a, b, v: [v.T @ (a @ b)], SQUARE, SQUARE, THIN),
    "vector": (lambda a, b, v: [a @ b @ v], SQUARE, SQUARE, (96,)),
    "transposed": (lambda a, b, v: [(a @ b).T @ v], SQUARE, SQUARE, THIN),
    "scaled": (lambda a, b, v, c: [(c * (a @ b) * 3) @ v], SQUARE, SQUARE, THIN, ()),
    "four": (lambda a, b, v: [a @ b @ a.T @ v], SQUARE, SQUARE, THIN),
    "both sides": (lambda a, b, v: [(p := a @ b) @ v, v.T @ p], SQUARE, SQUARE, THIN),
    "joined axes": (
        lambda a, b, v: [xp.tensordot(a, b, 1).reshape(96 * 2, 48) @ v],
        *(SQUARE, (96, 2, 48), (48, 2)),
    ),
    "linear attention": (
        lambda q, k, v: [xp.einsum("bhqk,bkhd->bqhd", xp.einsum("bqhd,bkhd->bhqk", q, k), v)],
        *[(2, 200, 3, 4)] * 3,
    ),
}


@pytest.mark.parametrize("name", CHAINS)
def test_the_large_product_is_never_formed(name):
    assert flops_of(*CHAINS[name]) < FULL / 4


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, b, v: [p := a @ b, p @ v],
        lambda a, b, v: [xp.sin(p := a @ b), p @ v],
        lambda a, b, v: [(p := a @ b) @ p.T @ xp.sin(p)],
        lambda a, b, v: [(a @ b).reshape(64, 144).T @ v[:64]],
    ],
)
def test_a_product_that_is_needed_keeps_its_values(fn):
    assert flops_of(fn, SQUARE, SQUARE, THIN) >= FULL


@pytest.mark.parametrize("heads", [(), (2,)])
@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_adapters_train_without_the_gradient_of_the_merged_weights(heads, scale):
    rows, depth, width = 300, 128, 128

    def step(x, w, a, b):
        def loss(a, b):
            return xp.sum(xp.sin(xp.tensordot(x, w + scale * (a @ b), 1)))

        return steppe.grad(loss, (0, 1))(a, b)

    forward = 2 * rows * depth * width * int(np.prod(heads))
    shapes = (rows, depth), (depth, *heads, width), (depth, *heads, 2), (2, width)
    assert flops_of(step, *shapes) < 1.2 * forward
