"""What products do as they store their sums, and how deep ones are cut.

Most values are small whole numbers, so that every sum is exact in any order.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
from on_gpu import counting

import steppe
import steppe.numpy as xp

rng = np.random.default_rng(0)
# For steppe's own kernel, and for cuBLAS.
SIZES = [(20, 24, 16), (72, 48, 40)]


def whole(*shape, most=4):
    return rng.integers(-most, most + 1, shape).astype("float32")


def as_dtype(dtype, *arrays):
    return [xp.astype(xp.array(x), dtype) for x in arrays]


def run(fn, *arguments):
    """Its result as an array, and its launches."""
    steppe.evaluate()
    fn = steppe.function(fn)
    with counting() as counts:
        result = np.asarray(fn(*arguments))
    return result, counts.launches


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(("m", "k", "n"), SIZES)
def test_a_dense_layer_is_one_launch_that_rounds_once(m, k, n, dtype):
    x, w, bias = whole(2, m // 2, k, most=30), whole(k, n, most=30), whole(n)
    found, launches = run(lambda x, w, b: x @ w + b, *as_dtype(dtype, x, w, bias))
    np.testing.assert_array_equal(found, (x @ w + bias).astype(found.dtype))
    assert launches == 1


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_bias_may_start_anywhere(dtype):
    def fn(x, w, packed):
        return x @ w + packed[1:41]

    arrays = whole(2, 36, 48), whole(48, 40), whole(42)
    found, _ = run(fn, *as_dtype(dtype, *arrays))
    np.testing.assert_array_equal(found, fn(*arrays))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("equation", ["mk,kn->mn", "mk,nk->mn"])
@pytest.mark.parametrize(("m", "k", "n"), SIZES)
def test_a_shared_weight_s_gradient_adds_up_unrounded(m, k, n, equation, dtype):
    xs = [whole(m, k, most=30) for _ in range(3)]
    w = whole(*((k, n) if equation == "mk,kn->mn" else (n, k)))
    slope = whole(m, n, most=30)

    def gradient(w, slope, *xs):
        def loss(w):
            return sum(xp.sum(xp.einsum(equation, x, xp.astype(w, dtype)) * slope) for x in xs)

        return steppe.grad(loss)(w)

    found, launches = run(gradient, w, *as_dtype(dtype, slope, *xs))
    expected = sum(xs).T @ slope
    np.testing.assert_array_equal(found, expected if equation == "mk,kn->mn" else expected.T)
    assert launches <= 4


def test_an_activation_is_stored_in_16_bits_even_before_a_normalisation():
    def normalised(x, w):
        h = xp.astype(x @ w, "float32")
        return xp.astype(h - xp.max(h, 0), "bfloat16")

    x, w = whole(256, 8, most=2), whole(8, 64, most=2)
    found, _ = run(normalised, *as_dtype("bfloat16", x, w))
    np.testing.assert_array_equal(found.astype("float32"), x @ w - (x @ w).max(0))
    assert steppe.config.last_workspace_bytes() < 256 * 64 * 3


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_odd_widths_slices_and_transposed_results(dtype):
    a, b, c = whole(3, 51, 47, most=1), whole(3, 45, 47, most=1), whole(3, 44, 50)

    def fn(a, b, c):
        return xp.swapaxes(a[:, 1:, 1:] @ xp.swapaxes(b[:, 1:, :-1], 1, 2), 1, 2) + c

    found, _ = run(fn, *as_dtype(dtype, a, b, c))
    np.testing.assert_array_equal(found.astype("float32"), fn(a, b, c))


def test_a_carry_takes_a_product_where_it_lies():
    xs, w = whole(3, 72, 48), whole(48, 40)

    def total(xs, w):
        return steppe.scan(lambda h, x: (h + xp.sort(x, 1) @ w, None), xp.ones((72, 40)), xs)[0]

    np.testing.assert_array_equal(run(total, xs, w)[0], 1 + (np.sort(xs, 2) @ w).sum(0))


@pytest.mark.parametrize(("depth", "most_launches"), [(60 * 600, 2), (36_007, 3)])
def test_a_deep_product_takes_few_launches(depth, most_launches):
    x, y = whole(depth, 12), whole(depth, 10)
    found, launches = run(lambda x, y: x.T @ y, x, y)
    np.testing.assert_array_equal(found, x.T @ y)
    assert launches <= most_launches


def test_an_operand_is_written_in_order_by_its_own_kernel():
    x, y = whole(16, 30, 96), whole(30, 16, 96)

    def both(x, y):
        turned = xp.swapaxes(abs(x), 0, 1)
        return xp.einsum("tbf,tbu->fu", turned, y) + xp.einsum("tbf,tbu->fu", turned, y[::-1] * y)

    found, _ = run(both, x, y)
    assert "copy" not in steppe.config.last_program()
    np.testing.assert_array_equal(found, np.einsum("btf,tbu->fu", abs(x), y + y[::-1] * y))


def test_integers_wrap_round():
    a, b = rng.integers(-100, 100, (2, 70, 70), dtype="int8")
    np.testing.assert_array_equal(run(xp.matmul, a, b)[0], a @ b)


def test_tf32_is_off_until_it_is_asked_for(gpu):
    x, w = np.full((64, 64), 1 + 2**-14, "float32"), np.eye(64, dtype="float32")
    product = steppe.function(xp.matmul)
    assert not steppe.config.allow_tf32
    np.testing.assert_array_equal(product(x, w), x)
    steppe.config.allow_tf32 = True
    try:
        np.testing.assert_array_equal(product(x, w), 1 if gpu.startswith("cuda") else x)
    finally:
        steppe.config.allow_tf32 = False
    np.testing.assert_array_equal(product(x, w), x)


def test_tensorflow_s_switch_and_the_environment_set_tf32():
    program = """
import steppe, steppe.tf as tf
assert steppe.config.allow_tf32 and tf.config.experimental.tensor_float_32_execution_enabled()
tf.config.experimental.enable_tensor_float_32_execution(False)
assert not steppe.config.allow_tf32
"""

    def errors(setting):
        own = os.environ | {"STEPPE_ALLOW_TF32": setting}
        return subprocess.run([sys.executable, "-c", program], env=own, capture_output=True).stderr

    assert b"Error" not in errors("1")
    assert b'STEPPE_ALLOW_TF32 is "yes", but must be 0 or 1' in errors("yes")
