"""Steps on batches that each have their own lengths."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import steppe

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype("float32")


class GraphNet(keras.Model):
    def __init__(self):
        super().__init__()
        self.update, self.head = layers.Dense(8, "relu"), layers.Dense(1)

    def call(self, graph):
        h, source, target = graph
        sums = ops.segment_sum(ops.take(h, source, 0), target, ops.shape(h)[0])
        return self.head(self.update(h + sums / 3))


def graphs(n):
    return (floats(n, 8), *rng.integers(0, n, (2, 2 * n + n % 7), "int32")), floats(n, 1)


def attention():
    x = keras.Input((None, 8))
    h = layers.MultiHeadAttention(2, 4, dropout=0.1)(x, x, use_causal_mask=True)
    return keras.Model(x, layers.Dense(1)(h))


def recurrent():
    return keras.Sequential([keras.Input((None, 8)), layers.LSTM(1, return_sequences=True)])


def sequences(n):
    return floats(3, n, 8), floats(3, n, 1)


@pytest.mark.parametrize(
    ("make", "batch_of"), [(GraphNet, graphs), (attention, sequences), (recurrent, sequences)]
)
def test_new_sizes_train_as_eager_steps_do_without_a_trace(make, batch_of):
    batches = [batch_of(n) for n in (40, 40, 47, 43, 50, 44, 33, 64)]
    losses = []
    for is_eager in (True, False):
        keras.utils.set_random_seed(0)
        model = make()
        model.compile(keras.optimizers.SGD(0.05), "mse", run_eagerly=is_eager)
        early = [model.train_on_batch(*batch) for batch in batches[:4]]
        traces = steppe.config.counters().traces
        losses.append(early + [model.train_on_batch(*batch) for batch in batches[4:]])
    assert steppe.config.counters().traces == traces
    np.testing.assert_allclose(*losses, rtol=1e-4)
