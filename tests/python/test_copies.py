"""A copy, or an op that changes nothing, is a point of its own on a tape."""

import copy

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from edge_calls import all_ops, calls_of, op_and_namesake

COPIES = {
    "copy": xp.copy,
    "copy.copy": copy.copy,
    "copy.deepcopy": copy.deepcopy,
    "array": xp.array,
    "plus": lambda x: +x,
    "astype": lambda x: xp.astype(x, x.dtype),
    "astype method": lambda x: x.astype(x.dtype),
    "reshape": lambda x: x.reshape(-1, 2),
    "colon": lambda x: x[:],
    "ellipsis": lambda x: x[...],
    "whole slice": lambda x: x[:, :2],
    "transpose": lambda x: xp.transpose(x, (0, 1)),
    "broadcast_to": lambda x: xp.broadcast_to(x, x.shape),
    "concatenate": lambda x: xp.concatenate([x]),
    "tile": lambda x: xp.tile(x, (1, 1)),
    "pad": lambda x: xp.pad(x, 0),
    "roll": lambda x: xp.roll(x, 2, 0),
    "split": lambda x: xp.split(x, 1)[0],
    "einsum": lambda x: xp.einsum("ij->ij", x),
    "sum over nothing": lambda x: xp.sum(x, ()),
    "power": lambda x: x**1,
    "times one": lambda x: x * 1,
    "dropout": lambda x: steppe.random.dropout(steppe.random.key(0), x, 0.0),
    "remat": steppe.remat(lambda x: x),
    "cond": lambda x: steppe.cond(x[0, 0] > 0, lambda: x, lambda: x),
    "scan": lambda x: steppe.scan(lambda carry, _: (carry, None), x, x)[0],
    "vectorized_map": lambda x: steppe.vectorized_map(lambda row: row, x),
}


def slopes(x, make_copy):
    with steppe.GradientTape() as tape:
        tape.watch(x)
        h = make_copy(x)
        y = xp.sum(3 * h + 10 * x)
    return tape.gradient(y, [h, x])


@pytest.mark.parametrize("run", [lambda fn: fn, steppe.function], ids=["plain", "function"])
@pytest.mark.parametrize("name", COPIES)
def test_a_copy_has_its_own_gradient_and_passes_it_on(name, run):
    to_copy, to_x = run(lambda x: slopes(x, COPIES[name]))(xp.ones((2, 2), "float32"))
    np.testing.assert_array_equal(to_copy, 3)
    np.testing.assert_array_equal(to_x, 13)


def test_a_copy_of_a_variable():
    to_copy, to_variable = slopes(steppe.Variable([1.0, 2.0]), xp.copy)
    np.testing.assert_array_equal([to_copy, to_variable], [[3, 3], [13, 13]])


def test_watching_a_copy_does_not_watch_the_original():
    x = xp.ones(2)
    h = xp.copy(x)
    with steppe.GradientTape() as tape:
        tape.watch(h)
        y = xp.sum(h * x)
    to_copy, to_x = tape.gradient(y, [h, x])
    np.testing.assert_array_equal(to_copy, 1)
    assert to_x is None


def gives_back_an_operand(op, arguments, keywords):
    operands = [xp.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
    floats = [x for x in operands if isinstance(x, steppe.Tensor) and x.dtype == "float64"]
    try:
        results = op(*operands, **keywords)
    except (TypeError, ValueError, IndexError, OverflowError):
        return False
    results = list(results) if isinstance(results, tuple | list) else [results]
    with steppe.GradientTape() as tape:
        tape.watch(floats)
        y = sum(xp.sum(x) for x in floats)
    results = [x for x in results if isinstance(x, steppe.Tensor)]
    return bool(floats) and any(g is not None for g in tape.gradient(y, results))


def test_only_a_conversion_gives_back_its_operand():
    def is_plain(arguments):
        return all(a.size and np.isfinite(a).all() for a in arguments if isinstance(a, np.ndarray))

    found = {
        name
        for name in all_ops()
        for arguments, keywords in calls_of(name)
        if is_plain(arguments)
        and gives_back_an_operand(op_and_namesake(name)[0], arguments, keywords)
    }
    assert found <= {"xp.asarray"}
