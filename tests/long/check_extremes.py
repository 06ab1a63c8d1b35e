"""Tensors of over 2^31 elements, and programs of a million ops. A case needs up to 10 GB."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp

ROWS, COLUMNS = 2**16 + 1, 2**15
SIZE = ROWS * COLUMNS  # 2^31 + 2^15
MARKS = {5: 1, 2**31 - 1: 2, 2**31: 3, SIZE - 1: 4}


def marked(dtype="int8"):
    """Zeros, but for a few elements on both sides of 2^31."""
    array = np.zeros(SIZE, dtype)
    array[list(MARKS)] = list(MARKS.values())
    return xp.array(array)


def marks_of(x):
    """The elements other than zero, by their position in C order."""
    flat = np.asarray(x).reshape(-1)
    found = {}
    for first in range(0, flat.size, 2**24):
        if (part := flat[first : first + 2**24]).any():
            found |= {first + int(i): int(part[i]) for i in np.flatnonzero(part)}
    return found


def moved(position):
    return {position(i): value for i, value in MARKS.items()}


def element_wise():
    result = (marked().astype("float32") * 2).astype("int8")
    assert marks_of(result) == {i: 2 * value for i, value in MARKS.items()}


def reductions():
    x = marked()
    table = x.reshape(ROWS, COLUMNS).astype("float32")
    assert (x.astype("float32").sum().item(), x.max().item()) == (10, 4)
    assert marks_of(table.sum(1)) == {0: 1, ROWS - 2: 2, ROWS - 1: 7}
    assert marks_of(table.sum(0)) == {5: 1, COLUMNS - 1: 6, 0: 3}


def argmax():
    assert marked().argmax().item() == SIZE - 1


def cumsum():
    sums = np.asarray(xp.cumsum(marked(), dtype="int8"))
    assert sums[[4, 5, 2**31 - 1, 2**31, -2, -1]].tolist() == [0, 1, 3, 6, 6, 10]


def gather_and_scatter():
    x = marked()
    assert xp.take(x, np.array([*MARKS, -1, 7])).tolist() == [*MARKS.values(), 4, 0]
    assert marks_of(x.reshape(ROWS, COLUMNS)[np.array([ROWS - 1], "int32")]) == {
        0: 3,
        COLUMNS - 1: 4,
    }
    updated = xp.scatter_update(x, np.array([[2**31 + 9]]), np.array([9], "int8"))
    assert marks_of(updated) == MARKS | {2**31 + 9: 9}


def slices():
    x = marked()
    assert x[2**31 - 1 : 2**31 + 2].tolist() == [2, 3, 0]
    assert x[:: 2**31].tolist() == [0, 3]
    assert marks_of(x[::-1]) == moved(lambda i: SIZE - 1 - i)


def transpose():
    result = marked().reshape(SIZE // 4, 4).T
    assert marks_of(result) == moved(lambda i: i % 4 * (SIZE // 4) + i // 4)


def concatenate():
    assert marks_of(xp.concatenate([xp.zeros(3, "int8"), marked()])) == moved(lambda i: i + 3)


def random():
    draws = np.asarray(steppe.random.bernoulli(steppe.random.key(0), (SIZE,), 0.5))
    first, last = draws[:COLUMNS], draws[2**31 :]
    assert np.array_equal(first, steppe.random.bernoulli(steppe.random.key(0), (COLUMNS,), 0.5))
    assert abs(last.mean() - 0.5) < 0.02 and abs((first == last).mean() - 0.5) < 0.02


def product_of_it():
    table = marked("float16").reshape(ROWS, COLUMNS)
    assert marks_of(table @ xp.ones(COLUMNS, "float16")) == {0: 1, ROWS - 2: 2, ROWS - 1: 7}


def product_giving_it():
    left, right = np.zeros((ROWS, 2), "float16"), np.zeros((2, COLUMNS), "float16")
    left[[0, -1], 1], right[1, -1] = (1, 2), 3
    assert marks_of(xp.array(left) @ right) == {COLUMNS - 1: 3, SIZE - 1: 6}


def chain(x, count):
    """Equals x + count / 2, exactly, and no rule shortens it."""
    for _ in range(count // 2):
        x = xp.abs(x + 1)
    return x


def gradient_of_chain(x, count):
    with steppe.GradientTape() as tape:
        tape.watch(x)
        y = chain(x, count)
    return y * tape.gradient(y, x)


CHAINS = {
    "plain_chain": chain,
    "taped_chain": gradient_of_chain,
    "traced_chain": steppe.function(chain),
    "traced_gradient": steppe.function(gradient_of_chain),
}
LARGE = [element_wise, reductions, argmax, cumsum, gather_and_scatter, slices, transpose]
LARGE += [concatenate, random, product_of_it, product_giving_it]


def check_chain(name, count):
    assert CHAINS[name](xp.array([1.0, 2.0]), count).tolist() == [1 + count / 2, 2 + count / 2]


@pytest.mark.parametrize("case", LARGE)
def test_an_op_is_right_on_a_huge_tensor(case, in_own_process):
    in_own_process(case)


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_of_a_million_ops_is_right(name, in_own_process):
    in_own_process(check_chain, name, 1_000_000)
