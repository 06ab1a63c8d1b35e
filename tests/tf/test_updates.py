"""TensorFlow's ways to write a part of a tensor stay traced, and cost as much as the part."""

import numpy as np
import pytest

import steppe
import steppe.tf as tf

ROWS = 5000


def by_array(x, steps):
    def step(i, row, rows):
        return i + 1, tf.tanh(row), rows.write(i, row)

    empty = tf.TensorArray(tf.float32, ROWS)
    return tf.while_loop(lambda i, *_: i < steps, step, (0, x, empty), maximum_iterations=20)[
        2
    ].stack()


def by_reading_back(x, steps):
    def step(i, rows):
        return i + 1, rows.write(i, tf.tanh(rows.read(i - 1)))

    first = tf.TensorArray(tf.float32, ROWS).write(0, x)
    return tf.while_loop(lambda i, _: i < steps, step, (1, first), maximum_iterations=20)[1].stack()


def by_scatter(x, steps):
    def step(i, row, rows):
        return i + 1, tf.tanh(row), tf.tensor_scatter_nd_update(rows, [[i]], [row])

    empty = tf.zeros((ROWS, 4))
    return tf.while_loop(lambda i, *_: i < steps, step, (0, x, empty), maximum_iterations=20)[2]


def elements_visited(fn, *arguments):
    before = steppe.config.counters().elements
    fn(*arguments)
    return steppe.config.counters().elements - before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill", [by_array, by_reading_back, by_scatter])
def test_a_loop_of_unknown_length_fills_rows(fill):
    x, traced = tf.constant([0.5, -1, 2, 0]), tf.function(fill)
    expected = np.zeros((ROWS, 4), "float32")
    expected[:3] = x, np.tanh(x), np.tanh(np.tanh(x))
    np.testing.assert_allclose(traced(x, tf.constant(3)), expected, 1e-6)
    assert elements_visited(traced, x, tf.constant(20)) < 2.1 * expected.size
    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(traced(x, tf.constant(2)))
    np.testing.assert_allclose(tape.gradient(total, x), 2 - np.tanh(x) ** 2, 1e-6)


@pytest.mark.parametrize(
    "store",
    [
        lambda table, i: table[i].assign([1.0, 1, 1, 1]),
        lambda table, i: table[i, 0:4].assign(1.0),
        lambda table, i: table.scatter_nd_update([[i]], [[1.0, 1, 1, 1]]),
        lambda table, i: table.scatter_nd_add([[i, 0], [i, 1], [i, 2], [i, 3]], tf.ones(4)),
    ],
)
def test_a_part_of_a_variable_is_assigned_in_place(store):
    table = tf.Variable(tf.zeros((ROWS, 4)))
    traced = tf.function(lambda i: (store(table, i), None)[1])
    assert elements_visited(traced, tf.constant(7)) < ROWS / 10
    np.testing.assert_array_equal(table.numpy().sum(1), 4 * (np.arange(ROWS) == 7))
