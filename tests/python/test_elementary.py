"""The rarer element-wise functions, and those that work on bit patterns."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, assert_same, sample

FLOATS = ["float16", "float32", "float64"]
INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]
SPECIAL = np.array([0.0, -0.0, 1.0, -2.5, 7.0, np.inf, -np.inf, np.nan])
UNARY = "fabs cbrt deg2rad rad2deg angle signbit isposinf isneginf real imag conj isreal".split()
BINARY = "fmod fmax fmin heaviside copysign nextafter logaddexp2 float_power".split()


def bits(x):
    return np.asarray(x).view(f"u{x.dtype.itemsize}")


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_as_in_numpy(dtype):
    x = np.concatenate([SPECIAL, 3 * sample(12)]).astype(dtype)
    assert_like_numpy(lambda m, x: [getattr(m, name)(x) for name in UNARY], x)
    assert_like_numpy(lambda m, x: [getattr(m, name)(x[:, None], x) for name in BINARY], x)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_as_in_numpy(dtype):
    limits = np.iinfo(dtype)
    x = np.concatenate([sample(9, dtype=dtype), np.array([0, limits.min, limits.max], dtype)])
    names = ["fmod", "fmax", "gcd", "lcm"]
    assert_like_numpy(lambda m, x: [getattr(m, name)(x[:, None], x) for name in names], x)
    assert_like_numpy(lambda m, x: [m.signbit(x), m.isneginf(x), m.imag(x)], x)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_gcd_of_the_slowest_pair(dtype):
    a, b = 1, 2
    while a + b <= np.iinfo(dtype).max:
        a, b = b, a + b
    assert xp.gcd(xp.array(a, dtype), xp.array(b, dtype)).item() == 1


@pytest.mark.parametrize("dtype", [*FLOATS, ml_dtypes.bfloat16])
def test_nextafter_steps_through_zero_and_denormals(dtype):
    limits = ml_dtypes.finfo(dtype)
    edges = np.array([0, limits.smallest_subnormal, limits.tiny, 1, limits.max, np.inf], dtype)
    x = np.concatenate([edges, -edges])
    with np.errstate(all="ignore"):
        expected = np.nextafter(x[:, None], x)
    found = xp.nextafter(x[:, None], x)
    differ = x[:, None] != x
    np.testing.assert_array_equal(bits(found)[differ], bits(expected)[differ])
    assert_same(xp.signbit(x), np.arange(12) >= 6)


def test_the_sign_of_a_zero_is_seen():
    assert [xp.copysign(xp.array(2.0), zero).item() for zero in (0.0, -0.0, 0.0)] == [2, -2, 2]
    assert_same(xp.signbit(xp.copysign(xp.array([0.0, -0.0]), -1.0)), [True, True])


def test_positions_see_denormals():
    x = np.float32([0, 1e-45, -1e-45, 0])
    assert (xp.argmax(x).item(), xp.argmin(x).item()) == (1, 2)
    assert xp.argsort(x).tolist() == [2, 0, 3, 1]


@pytest.mark.parametrize("reference", [False, True])
def test_view_keeps_every_byte(reference):
    raw = np.random.default_rng(0).integers(256, size=(3, 16), dtype="uint8")
    dtypes = ["int8", "uint16", "float16", ml_dtypes.bfloat16, "float32", "int64", "float64"]
    pairs = list(itertools.product(dtypes, dtypes))
    steppe.config.set_reference_mode(reference)
    try:
        views = [xp.view(raw.view(source), target) for source, target in pairs]
        steppe.evaluate(views)
    finally:
        steppe.config.set_reference_mode(False)
    for found, (_, target) in zip(views, pairs, strict=True):
        assert found.dtype == target
        np.testing.assert_array_equal(found.numpy().view("uint8"), raw)


def test_view_in_a_chain_sees_the_rounded_value():
    x = sample(50, dtype="float16")
    assert_same(xp.view(xp.array(x) * x, "int16") + 1, (x * x).view("int16") + 1)


@pytest.mark.parametrize(("dtype", "reach"), [("float16", 12), ("float32", 200), ("float64", 1500)])
def test_ldexp_is_exact_over_the_whole_range(dtype, reach):
    x = np.ldexp(np.array([1.25, -1.75], dtype), [-reach // 2, reach // 2])
    exponents = np.int32([[reach, -reach], [0, 1], [10**6, -(10**6)]])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(xp.ldexp(x, exponents), np.ldexp(x, exponents))


def test_sinc_select_and_allclose():
    x = np.array([0, 1e-9, 0.07, 0.08, -1, 2.5])
    assert_like_numpy(lambda m, x: m.sinc(x), x)
    assert_like_numpy(lambda m, x: m.select([x < 0.075, x < 1], [x, 2], -1), x)
    assert_like_numpy(lambda m, x: [m.allclose(x, x + d) for d in (1e-9, 1e-3)], x)
    assert steppe.grad(steppe.grad(xp.sinc))(xp.array(0.0)).item() == pytest.approx(-(np.pi**2) / 3)


@pytest.mark.parametrize("name", "fabs cbrt sinc deg2rad rad2deg".split())
def test_unary_gradients(name):
    assert_gradients(getattr(xp, name), np.append(sample(6), 0.01))


@pytest.mark.parametrize("name", "fmod fmax fmin copysign logaddexp2 heaviside".split())
def test_binary_gradients(name):
    assert_gradients(getattr(xp, name), 3 * sample(4, 5), sample(5))


def test_fmax_sends_no_gradient_to_nan():
    gradient = steppe.grad(lambda a, b: xp.sum(xp.fmax(a, b)), (0, 1))
    first, second = gradient(np.array([np.nan, 1, 2]), np.array([0, np.nan, 2]))
    assert (first.tolist(), second.tolist()) == ([0, 1, 0.5], [1, 0, 0.5])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: xp.gcd(1.5, 2), TypeError, "gcd: needs integers"),
        (lambda: xp.lcm(xp.ones(2), 2), TypeError, "lcm: needs integers"),
        (lambda: xp.ldexp(1.0, 0.5), TypeError, "ldexp: the exponent"),
        (lambda: xp.view(xp.ones(3, "int8"), "int16"), ValueError, "view: the last axis"),
        (lambda: xp.select([True], [1, 2]), ValueError, "select: needs one choice"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()
