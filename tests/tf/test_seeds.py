"""Ops that share a `seed=` are paired wherever TensorFlow pairs them."""

import warnings

import numpy as np
import pytest

import steppe
import steppe.tf as tf
from tf_seed_programs import PROGRAMS


@pytest.mark.parametrize("global_seed", [None, 1])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_pairs(program, global_seed):
    tf.random.set_seed(global_seed)
    warnings.simplefilter("ignore", steppe.UntracedWarning)
    program(tf)


def test_seeds_differ_and_set_seed_restarts_a_traced_function():
    draw = tf.function(lambda: tf.stack([tf.random.uniform([], seed=n) for n in (0, 1, -1, 2**40)]))
    runs = []
    for global_seed in (3, 3, 4):
        tf.random.set_seed(global_seed)
        runs.append([draw(), draw()])
    np.testing.assert_array_equal(runs[0], runs[1])
    assert len(np.unique(runs[1:])) == 16


def test_a_pair_of_maps_stays_in_step_though_only_one_reads_ahead():
    def noisy(size):
        source = tf.data.Dataset.from_tensors(tf.zeros(size)).repeat(70)
        return source.map(lambda x: tf.random.uniform([], seed=1)).take(2).repeat(2)

    small, large = (list(noisy(size).as_numpy_iterator()) for size in (1, 10_000))
    assert small == large and len(set(small)) == 4


@pytest.mark.parametrize("needs_a_value", [False, True])
def test_a_step_of_fit_pairs_too(needs_a_value):
    first, second = tf.Variable(0.0, trainable=False), tf.Variable(0.0, trainable=False)

    class Model(tf.keras.Model):
        def call(self, x):
            return x

        def train_step(self, data):
            if not needs_a_value or tf.reduce_sum(data) > 0:
                first.assign(tf.random.uniform([], seed=1))
                second.assign(tf.random.uniform([], seed=1))
            return {}

    model, seen = Model(), []
    note = lambda *_, **__: seen.append((float(first), float(second)))  # noqa: E731
    model.compile()
    warnings.simplefilter("ignore" if needs_a_value else "error", steppe.UntracedWarning)
    callback = tf.keras.callbacks.LambdaCallback(on_train_batch_end=note)
    model.fit(np.ones((4, 1)), batch_size=1, callbacks=[callback], verbose=0)
    assert all(a == b for a, b in seen) and len(set(seen)) == 4


def test_a_recurrent_cell_draws_afresh_at_each_step():
    class Cell(tf.keras.layers.Layer):
        state_size = 1

        def call(self, x, states):
            return tf.stack([tf.random.uniform([1], seed=1) for _ in range(2)], 1), states

    outputs = tf.keras.layers.RNN(Cell(), return_sequences=True)(tf.zeros((1, 5, 1))).numpy()[0]
    assert np.array_equal(*outputs.T) and len(np.unique(outputs)) == 5


@pytest.mark.parametrize("set_seed", [tf.random.set_seed, tf.keras.utils.set_random_seed])
def test_a_global_seed_leaves_each_epoch_and_each_map_its_own_draws(set_seed):
    def epochs():
        set_seed(1)
        first = tf.data.Dataset.range(70).map(lambda _: tf.random.uniform([], dtype=tf.float64))
        both = first.map(lambda x: (x, tf.random.uniform([], dtype=tf.float64)))
        return [list(both.as_numpy_iterator()) for _ in range(3)]

    assert len(np.unique(epochs())) == 3 * 70 * 2
    assert epochs() == epochs()
