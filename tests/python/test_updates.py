"""Updating a part of a large value costs as much as the part, however it is spelt."""

import itertools

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, sample

STEPS, WIDTH = 6, 8


def by_slice(buffer, i, row):
    return xp.slice_update(buffer, [i, 0], row[None])


def by_part(buffer, i, row):
    return xp.slice_update(buffer, xp.stack([xp.asarray(i), xp.asarray(i) % 2]), row[None, 1:])


def by_two_rows(buffer, i, row):
    return xp.scatter_update(buffer, xp.stack([xp.asarray(i), xp.asarray(i) + 1])[:, None], row)


def by_transposing(buffer, i, row):
    return xp.slice_update(buffer.T, [0, i], row[:, None]).T


def by_halves(buffer, i, row):
    halves = zip(xp.split(buffer, 2, 1), xp.split(row, 2), strict=True)
    return xp.concatenate([by_slice(half, i, part) for half, part in halves], 1)


def by_putting_back(buffer, i, row):
    for start in (0, WIDTH // 2):
        columns = slice(start, start + WIDTH // 2)
        buffer = xp.slice_update(buffer, [0, start], by_slice(buffer[:, columns], i, row[columns]))
    return buffer


def under_a_branch(buffer, i, row):
    return steppe.cond(xp.sum(row) < 3, lambda: by_slice(buffer, i, row), lambda: buffer)


def in_an_inner_loop(buffer, i, row):
    return steppe.fori_loop(0, 2, lambda j, b: by_slice(b, i + j, row), buffer)


WRITES = {
    "slice": by_slice,
    "part of a row": by_part,
    "scatter": lambda buffer, i, row: xp.scatter_update(buffer, xp.reshape(i, (1, 1)), row),
    "scatter add": lambda buffer, i, row: xp.scatter_update(
        buffer, xp.reshape(i, (1, 1)), row, "add"
    ),
    "mask": lambda buffer, i, row: xp.where(xp.arange(len(buffer))[:, None] == i, row, buffer),
    "two rows": by_two_rows,
    "twice": lambda buffer, i, row: by_slice(by_slice(buffer, i, row), i + 1, -row),
    "transposed": by_transposing,
    "halves": by_halves,
    "put back": by_putting_back,
    "branch": under_a_branch,
    "inner loop": in_an_inner_loop,
}


def unrolled(step, buffer):
    for i in range(1, STEPS):
        buffer = step(i, buffer)
    return buffer


LOOPS = {
    "fori_loop": lambda step, buffer: steppe.fori_loop(1, STEPS, step, buffer),
    "scan": lambda step, buffer: steppe.scan(
        lambda b, i: (step(i, b), None), buffer, xp.arange(1, STEPS)
    )[0],
    "while_loop": lambda step, buffer: steppe.while_loop(
        lambda s: s[0] < STEPS, lambda s: (s[0] + 1, step(*s)), (1, buffer), STEPS
    )[1],
    "unrolled": unrolled,
}


def recurrence(loop, write):
    """Each row follows from the one before it, as read back from the buffer."""

    def step(i, buffer):
        return write(buffer, i, xp.tanh(xp.slice(buffer, [i - 1, 0], [1, WIDTH])[0]) * 1.5)

    return lambda buffer: loop(step, buffer)


def elements_visited(fn, *arguments):
    before = steppe.config.counters().elements
    steppe.function(fn)(*arguments)
    return steppe.config.counters().elements - before


def as_the_reference(fn, *arguments):
    steppe.config.set_reference_mode(True)
    try:
        return np.asarray(fn(*map(xp.array, arguments)))
    finally:
        steppe.config.set_reference_mode(False)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("loop", LOOPS)
def test_a_step_does_not_visit_the_whole_buffer(loop, write):
    fn = recurrence(LOOPS[loop], WRITES[write])
    small, large = sample(STEPS + 2, WIDTH), sample(4000, WIDTH)
    np.testing.assert_allclose(steppe.function(fn)(large), as_the_reference(fn, large), 1e-12)
    assert_gradients(fn, small)
    assert elements_visited(fn, large) < 2.1 * large.size


# The gradients of these still pass over the buffer in each step.
DENSE_GRADIENTS = {("unrolled", "scatter add"), ("unrolled", "mask")} | {
    (loop, "put back") for loop in LOOPS
}


@pytest.mark.parametrize(
    ("loop", "write"), sorted(set(itertools.product(LOOPS, WRITES)) - DENSE_GRADIENTS)
)
def test_nor_does_a_step_of_the_gradient(loop, write):
    fn, large = recurrence(LOOPS[loop], WRITES[write]), sample(4000, WIDTH)
    slope = steppe.grad(lambda x: xp.sum(fn(x)[STEPS - 1] ** 2))
    # The argument is copied once, and its gradient is cleared and delivered.
    assert elements_visited(slope, large) < 4.1 * large.size


def decode(x, cache, weights):
    """As a language model does, with keys and values of all layers in one tensor."""

    def step(i, state):
        h, cache = state
        layers = []
        for layer in range(cache.shape[1]):
            own = cache[:, layer]
            keys = xp.slice_update(own[:, 0], [0, i, 0], h[:, None])
            values = xp.slice_update(own[:, 1], [0, i, 0], -h[:, None])
            scores = xp.tanh(xp.einsum("bd,btd->bt", h @ weights, keys[:, :STEPS]))
            h = xp.tanh(h + xp.einsum("bt,btd->bd", scores, values[:, :STEPS]))
            layers.append(xp.stack([keys, values], 1))
        return h, xp.stack(layers, 1)

    return steppe.fori_loop(0, STEPS, step, (x, cache))[0]


@pytest.mark.parametrize("batch", [1, 5])
def test_a_stacked_cache_is_updated_where_it_is(batch):
    arguments = sample(batch, WIDTH), sample(batch, 3, 2, 500, WIDTH), sample(WIDTH, WIDTH)
    np.testing.assert_allclose(
        steppe.function(decode)(*arguments), as_the_reference(decode, *arguments), 1e-10
    )
    assert elements_visited(decode, *arguments) < 1.3 * arguments[1].size
    assert_gradients(decode, arguments[0], sample(batch, 2, 2, STEPS, WIDTH) / 8, arguments[2] / 8)


@pytest.mark.parametrize("write", [name for name in WRITES if name not in ("inner loop", "mask")])
def test_a_variable_is_updated_in_place_and_only_if_all_goes_well(write):
    first, row = sample(4000, WIDTH), sample(WIDTH) / 10
    table = steppe.Variable(first)

    def store(i):
        table.assign(WRITES[write](xp.asarray(table), i, xp.asarray(row)))

    assert elements_visited(store, xp.array(7)) < first.size / 10
    expected = as_the_reference(WRITES[write], first, np.array(7), row)
    np.testing.assert_array_equal(table.numpy(), expected)
    held = xp.asarray(table) + 0
    with pytest.raises(IndexError, match="4000 is out of range"):
        steppe.function(store)(xp.array(3999 if write in ("twice", "two rows") else 4000))
    np.testing.assert_array_equal(table.numpy(), expected)
    steppe.function(store)(xp.array(20))
    np.testing.assert_array_equal(held, expected)


def test_what_is_overwritten_can_still_be_read():
    def shifted(x):
        y = xp.tanh(x)
        z = xp.slice_update(y, [1, 0], y[:3])
        return z[:5] - y[:5]

    x = sample(100, WIDTH)
    y = np.tanh(x)
    np.testing.assert_allclose(steppe.function(shifted)(x), y[[0, 0, 1, 2, 4]] - y[:5], atol=1e-14)
    assert elements_visited(shifted, x) < 1.5 * x.size


def test_each_element_of_a_batch_may_have_its_own_offset():
    x, rows, starts = sample(3, 5, 2), sample(3, 2, 2), np.array([0, 3, -3])
    expected = x.copy()
    for one, block, start in zip(expected, rows, starts % 5, strict=True):
        one[start : start + 2] = block
    result = steppe.vectorized_map(
        lambda e: xp.slice_update(e[0], [e[2], 0], e[1]), (x, rows, starts)
    )
    np.testing.assert_array_equal(result, expected)


def test_updates_that_a_later_step_reads_are_undone_if_it_fails():
    first, row = sample(2, 4000, WIDTH), sample(WIDTH)
    cache = steppe.Variable(first)

    def step(i, j):
        keys, values = xp.unstack(xp.asarray(cache))
        keys = by_slice(by_slice(keys, i, xp.asarray(row)), i, 2 * xp.asarray(row))
        values = by_slice(values, i, keys[i] + values[i])
        cache.assign(xp.stack([keys, values]))
        return values[j]

    with pytest.raises(IndexError, match="4000 is out of range"):
        steppe.function(step)(xp.array(5), xp.array(4000))
    np.testing.assert_array_equal(cache.numpy(), first)
    assert elements_visited(step, xp.array(5), xp.array(5)) < first.size / 10
    first[:, 5] = 2 * row, 2 * row + first[1, 5]
    np.testing.assert_array_equal(cache.numpy(), first)


@pytest.mark.parametrize(
    "use", [lambda x, i: xp.slice(x, [i], [1]), lambda x, i: xp.slice_update(x, [i], xp.ones(1))]
)
def test_a_start_before_the_first_element_is_named_as_it_was_given(use):
    x = xp.arange(4.0)
    assert use(x, xp.array(-4)).tolist() == use(x, 0).tolist()
    with pytest.raises(IndexError, match="index -5 is out of range"):
        use(x, xp.array(-5)).tolist()


def test_a_result_that_is_computed_in_reverse_is_not_updated_in_place():
    @steppe.function
    def both(x, row):
        h = xp.tanh(x)
        return xp.flip(h, 0), xp.sum(xp.slice_update(h, [row, 0], xp.ones((1, 40), "float32")))

    x = np.linspace(-1, 1, 240, dtype="float32").reshape(6, 40)
    flipped, total = both(xp.array(x), xp.array(2))
    np.testing.assert_allclose(flipped, np.tanh(x)[::-1], atol=1e-6)
    assert float(total) == pytest.approx(np.tanh(np.delete(x, 2, 0)).sum() + 40, rel=1e-5)
