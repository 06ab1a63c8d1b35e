"""Every public op on empty tensors, scalars, NaN, infinity and the ends of the integers."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from edge_calls import all_ops, calls_of, op_and_namesake
from steppe import _tree

pytestmark = pytest.mark.filterwarnings("ignore")

# NumPy's results are arbitrary here: in a sign, in what NaN reaches, or altogether. Or they differ
# as docs/python-api.md and docs/linear-algebra.md say.
UNLIKE_NUMPY = {
    *(f"xp.{name}" for name in "astype empty empty_like kaiser nanpercentile nanquantile".split()),
    *(f"linalg.{name}" for name in "eig eigh eigvalsh lstsq svd".split()),
    "xp.reciprocal",
}
# NumPy lets these take a scalar for a vector, a float for an integer, or a negative length.
STRICTER = "xp.argpartition xp.argsort xp.full xp.roll xp.tri linalg.matrix_rank".split()


def values_and_gradients(op, arguments, options):
    leaves, structure = _tree.flatten(arguments)
    leaves = [xp.array(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
    with steppe.GradientTape() as tape:
        tape.watch(floats_among(leaves))
        results = _tree.flatten(op(*_tree.unflatten(structure, leaves), **options))[0]
    steppe.evaluate(results)
    gradients = tape.gradient(floats_among(results), floats_among(leaves), None, "zero")
    assert [g.shape for g in gradients] == [x.shape for x in floats_among(leaves)]
    steppe.evaluate(gradients)
    return [np.asarray(x) for x in results], [np.asarray(x) for x in gradients]


def floats_among(leaves):
    return [x for x in leaves if isinstance(x, steppe.Tensor) and x.dtype.kind == "f"]


def agree(actual, expected):
    return len(actual) == len(expected) and all(
        a.shape == np.shape(b) and (np.array_equal(a, b) or np.allclose(a, b, equal_nan=True))
        for a, b in zip(actual, expected, strict=True)
    )


def numpys_result(name, arguments, options):
    """None where NumPy has no answer to compare with."""
    namesake = op_and_namesake(name)[1]
    arrays = [x for x in _tree.flatten(arguments)[0] if isinstance(x, np.ndarray)]
    if name.startswith("linalg") and not all(np.isfinite(x).all() for x in arrays):
        return None
    if namesake is None or name in UNLIKE_NUMPY:
        return None
    try:
        return _tree.flatten(namesake(*arguments, **options))[0]
    except Exception:
        return None


@pytest.mark.parametrize("name", all_ops())
def test_empty_tensors_scalars_nan_and_infinity(name):
    """The result is NumPy's and the interpreter's, with its gradient, or else a plain refusal."""
    op, accepted = op_and_namesake(name)[0], []
    for call in calls_of(name):
        expected = numpys_result(name, *call)
        try:
            values, gradients = values_and_gradients(op, *call)
        except np.exceptions.AxisError:
            assert expected is None or call[0][0].ndim == 0, call
        except (ValueError, TypeError, IndexError):
            assert expected is None or name in STRICTER, call
        else:
            assert expected is None or agree(values, expected), call
            accepted.append((call, values + gradients))
    assert accepted
    steppe.config.set_reference_mode(True)
    try:
        for call, compiled in accepted:
            values, gradients = values_and_gradients(op, *call)
            assert agree(compiled, values + gradients), call
    finally:
        steppe.config.set_reference_mode(False)


def extremes(dtype):
    if np.dtype(dtype).kind == "f":
        sizes = [0.0, 0.5, 1, 2, 2.5, 3, np.finfo(dtype).max, np.inf]
        return np.array([*sizes, *(-size for size in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, -1, -2, info.bits - 1, info.bits, info.min, info.min + 1, info.max]
    return np.array([value for value in values if value >= info.min], dtype)


UFUNCS = [
    name
    for name in dir(xp)
    if isinstance(getattr(np, name, None), np.ufunc) and name not in ("matmul", "reciprocal")
]


@pytest.mark.parametrize("name", UFUNCS)
def test_overflow_and_division_by_zero_are_numpys(name):
    ufunc = getattr(np, name)
    for dtype in "int8 int32 int64 uint32 uint64 float16 float32 float64".split():
        dtypes = [dtype, "int32"] if name == "ldexp" else [dtype] * ufunc.nin
        operands = np.meshgrid(*map(extremes, dtypes))
        try:
            expected = ufunc(*operands)
        except (TypeError, ValueError):
            continue
        actual = getattr(xp, name)(*operands).numpy()
        if expected.dtype.kind == "f":
            info = np.finfo(expected.dtype)
            np.testing.assert_allclose(actual, expected, 8 * info.eps, 4 * info.tiny, err_msg=dtype)
        else:
            np.testing.assert_array_equal(actual, expected, dtype)


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("target", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_floats_saturate_on_their_way_to_integers(source, target):
    x, info = extremes(source), np.iinfo(target)
    expected = [0 if v != v else int(min(max(v, info.min), info.max)) for v in x.tolist()]
    assert xp.astype(x, target).tolist() == expected
    assert [xp.astype(value, target).item() for value in x] == expected


def test_the_lowest_integer_by_minus_one_wraps_in_constants_too():
    for dtype in ("int32", "int64"):
        lowest = xp.array(np.iinfo(dtype).min, dtype)
        results = [lowest // -1, lowest % -1, lowest // 0, lowest % 0, lowest << 64, lowest >> 64]
        assert [x.item() for x in results] == [np.iinfo(dtype).min, 0, 0, 0, 0, -1]


def test_a_step_too_long_for_one_program_is_right_and_fails_whole():
    count, w = steppe.Variable(0), steppe.Variable([1.0])

    @steppe.function
    def step(index):
        count.assign_add(1)
        with steppe.GradientTape() as tape:
            y = w
            for _ in range(36_000):
                y = xp.abs(y + 1)
        w.assign_add(xp.take(tape.gradient(y, w), index))
        return y

    with pytest.raises(IndexError):
        step(xp.array(1))
    runs = steppe.config.counters().programs_run
    assert (step(xp.array(0)).item(), count.item(), w.item()) == (36_001, 1, 2)
    assert steppe.config.counters().programs_run > runs + 10


def test_endless_nesting_is_refused():
    def nested(x, depth):
        return steppe.cond(x > 0, lambda: nested(x + 1, depth - 1), lambda: x) if depth else x

    assert nested(xp.array(1), 64).item() == 65
    with pytest.raises(ValueError, match="nested over 64 deep"):
        nested(xp.array(1), 65)
    (loop := [xp.array(1)]).append(loop)
    with pytest.raises(ValueError, match="holds itself"):
        xp.array(loop)
