import itertools
import operator

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, assert_same, sample

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]
SMOOTH = """exp exp2 expm1 log log2 log10 log1p sqrt reciprocal sin cos tan arcsin arccos arctan
    sinh cosh tanh arcsinh arctanh square negative abs""".split()
STEPPED = "sign floor ceil trunc round isnan isinf isfinite logical_not nan_to_num".split()
ARITHMETIC = "add subtract multiply divide power maximum minimum arctan2 hypot logaddexp".split()
OTHER_BINARY = """floor_divide remainder equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_xor isclose""".split()
SPECIAL = [0.0, -0.0, 1e-20, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 30.0, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", [*SMOOTH, *STEPPED, "arccosh"])
def test_unary_values(name, dtype):
    assert_like_numpy(lambda m, x: getattr(m, name)(x), np.array(SPECIAL, dtype))


@pytest.mark.parametrize("name", ["sqrt", "tan", "floor", "abs", "square", "isnan", "invert"])
def test_unary_dtypes(name):
    for dtype in ["bool", *INTEGERS]:
        assert_like_numpy(lambda m, x: getattr(m, name)(x), np.arange(5).astype(dtype))


@pytest.mark.parametrize(
    ("name", "x"), [("sinh", 89.0), ("cosh", -89.0), ("arcsinh", -1e30), ("arccosh", 1e30)]
)
def test_no_overflow_before_the_result_does(name, x):
    assert_like_numpy(lambda m, x: getattr(m, name)(x), np.float32(x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ARITHMETIC + OTHER_BINARY)
def test_binary_values(name, dtype):
    values = np.array(SPECIAL, dtype)
    assert_like_numpy(lambda m, a, b: getattr(m, name)(a, b), values[:, None], values)


@pytest.mark.parametrize(
    "name", "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt ge eq".split()
)
def test_operators_on_integers(name):
    op, a, b = getattr(operator, name), sample(3, 1, dtype="int32"), np.arange(4, dtype="uint8")
    assert_like_numpy(lambda _, x, y: [op(x, y), op(a, y), op(x, b), op(3, y), op(x, 2)], a, b)


def test_promotion_is_numpys():
    for a, b in itertools.product(DTYPES, DTYPES):
        assert (xp.ones(1, a) * xp.ones(1, b)).dtype == np.promote_types(a, b)
    for dtype, number in itertools.product(DTYPES, [True, 2, 0.5, np.float32(2), np.float64(2)]):
        expected = (np.ones(1, dtype) * number).dtype
        assert (xp.ones(1, dtype) * number).dtype == (number * xp.ones(1, dtype)).dtype == expected


def test_bfloat16_promotes_as_in_jax():
    x = xp.ones(2, xp.bfloat16)
    assert (x * 0.5).dtype == (x * xp.ones(2, "int64")).dtype == xp.bfloat16
    assert (x * xp.ones(2, "float16")).dtype == np.float32


def test_integers_beyond_a_dtype():
    x = np.array([0, 255], "uint8")
    assert_like_numpy(lambda m, x: [x < 300, x == -1, m.clip(x, -5, 300)], x)
    assert (xp.zeros((), "int64") + (2**62 + 1)).item() == 2**62 + 1
    assert (xp.zeros((), "uint64") + (2**64 - 1)).item() == 2**64 - 1
    with pytest.raises(ValueError, match="add: the integer 300 is out of range for uint8"):
        xp.array(x) + 300


def test_selection_and_rounding():
    x = sample(3, 4, dtype="float32")
    assert_like_numpy(
        lambda m, x: [
            m.where(x[0] > 0, x, 0),
            m.clip(x, -0.5, None),
            m.clip(x, x[0], 2),
            m.round(x, 2),
            m.round(x * 100, -1),
            *(x**p for p in (0, 1, 2, 3, -1, 0.5, 4)),
        ],
        x,
    )


@pytest.mark.parametrize("name", [*SMOOTH, "erf", "rsqrt", "arccosh"])
def test_unary_gradients(name):
    assert_gradients(getattr(xp, name), np.linspace(0.1, 0.9, 5) + (name == "arccosh"))


@pytest.mark.parametrize("name", [*ARITHMETIC, "divide_no_nan", "remainder"])
def test_binary_gradients(name):
    assert_gradients(getattr(xp, name), np.abs(sample(3, 1)) + 0.1, sample(4))


@pytest.mark.parametrize(
    ("fn", "x", "slope"),
    [
        (xp.arcsinh, 0.0, 1.0),
        (xp.sinh, 0.0, 1.0),
        (lambda x: x**2, 0.0, 0.0),
        (lambda x: xp.divide_no_nan(1.0, x), 0.0, 0.0),
        (lambda x: xp.logaddexp(x, 3.0), 3.0, 0.5),
        (lambda x: xp.logaddexp(x, -np.inf), 3.0, 1.0),
        (lambda x: xp.hypot(x, 0.0), 0.0, 0.0),
        (lambda x: xp.std(xp.stack([x, x])), 1.0, 0.0),
        (lambda x: xp.linalg.norm(xp.stack([x, x])), 0.0, 0.0),
        (lambda x: xp.linalg.norm(xp.stack([x, x]), 3), 0.0, 0.0),
        (lambda x: xp.logsumexp(xp.stack([x, x])), -np.inf, 0.0),
        (lambda x: xp.prod(xp.stack([x, 3.0])), 0.0, 3.0),
    ],
)
def test_gradients_at_traps(fn, x, slope):
    assert_same(steppe.grad(fn)(x), slope)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.ones((2, 3)) + xp.ones(4), ValueError, r"add: shapes \(2, 3\) and \(4,\)"),
        (lambda: xp.ones(3) > xp.ones(4), ValueError, r"greater: shapes \(3,\) and \(4,\)"),
        (lambda: xp.clip(xp.ones(3), xp.ones(4)), ValueError, "clip: shapes"),
        (lambda: xp.ones(2) & 1, TypeError, "bitwise_and: .* float64"),
        (lambda: -xp.ones(2, bool), TypeError, "negative: bool"),
        (lambda: xp.arange(3) ** -1, ValueError, "power: .* -1"),
        (lambda: xp.exp(np.ones(2, complex)), TypeError, "complex128"),
        (lambda: xp.exp(object()), TypeError, "object"),
        (lambda: xp.ones(2) + "text", TypeError, "unsupported operand"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
