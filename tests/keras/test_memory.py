"""Knowing a step's memory beforehand, limiting it, and trading time for it."""

import subprocess
import sys

import keras
import numpy as np
import pytest
from counting import Machine, planned_for
from reference_cases.common import normal, with_fixed_weights
from support import assert_close, work_of

import steppe

X, Y = normal(64, 200, 8), normal(64, 1)


@pytest.fixture(autouse=True)
def restored_limit():
    limit = steppe.config.memory_limit
    yield
    steppe.config.memory_limit = limit


def recurrent():
    stack = [keras.Input((200, 8)), keras.layers.LSTM(32, name="memory"), keras.layers.Dense(1)]
    model = with_fixed_weights(keras.Sequential(stack))
    model.compile("sgd", "mse")
    return model


def test_a_step_fits_itself_to_the_limit_and_trains_the_same():
    free, limited = recurrent(), recurrent()
    step = free.make_train_function()
    assert work_of(lambda: step.peak_bytes((X, Y)))["product_flops"] == 0
    limit = step.peak_bytes((X, Y)) // 2
    free.train_on_batch(X, Y)

    steppe.config.memory_limit = limit
    limited.train_on_batch(X, Y)
    assert steppe.config.last_workspace_bytes() < limit
    assert_close(limited.get_weights(), free.get_weights())


def test_a_step_that_cannot_fit_names_its_largest_tensors_and_changes_nothing():
    model = recurrent()
    before = model.get_weights()
    steppe.config.memory_limit = 500_000
    with pytest.raises(MemoryError, match=r"(?s)needs .* MB.* is 0\.5 MB.*float32\(200, .*memory"):
        model.fit(X, Y, batch_size=64, verbose=0)
    np.testing.assert_equal(model.get_weights(), before)
    assert int(model.optimizer.iterations) == 0


def test_a_limit_must_be_positive():
    with pytest.raises(ValueError, match="memory_limit: got 0"):
        steppe.config.memory_limit = 0


def test_asking_a_function_for_its_peak_keeps_its_set_up_work():
    made = []

    @steppe.function
    def count():
        if not made:
            made.append(steppe.Variable(0.0))
            made[0].assign(10.0)
        made[0].assign_add(1.0)

    assert count.peak_bytes() > 0
    count()
    count()
    assert float(made[0].value()) == 12


class Block(keras.layers.Layer):
    def __init__(self, wrap):
        super().__init__()
        self.wrap, self.dense = wrap, keras.layers.Dense(8, "tanh")
        self.dropout = keras.layers.Dropout(0.5, seed=1)

    def build(self, shape):
        self.dense.build(shape)

    def call(self, x, training=False):
        return self.wrap(lambda x: self.dense(self.dropout(self.dense(x), training=training)))(x)


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_remat_repeats_products_and_changes_no_result(run_eagerly):
    def trained(wrap):
        model = with_fixed_weights(keras.Sequential([keras.Input((8,)), Block(wrap), Block(wrap)]))
        model.compile("sgd", "mse", run_eagerly=run_eagerly)
        work = work_of(lambda: model.fit(X[0], X[1], shuffle=False, verbose=0))
        return model.get_weights(), work["product_flops"]

    (plain, plain_flops), (again, again_flops) = trained(lambda f: f), trained(keras.remat)
    assert_close(again, plain)
    assert again_flops > plain_flops


def test_a_remat_scope_reaches_every_layer():
    def trained():
        model = recurrent()
        return model, work_of(lambda: model.train_on_batch(X, Y))["product_flops"]

    plain, plain_flops = trained()
    with keras.RematScope(mode="full"):
        again, again_flops = trained()
    assert_close(again.get_weights(), plain.get_weights())
    assert again_flops > plain_flops


@pytest.mark.parametrize("cache_bytes", [512 << 10, 1 << 20, 2 << 20])
def test_a_large_batch_is_converted_a_block_at_a_time(cache_bytes):
    """Else the first product, and its gradient, would each read it back from memory."""
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Dense(112, "relu")]
    model = keras.Sequential([keras.Input((784,), dtype="uint8"), *layers, keras.layers.Dense(62)])
    model.compile("adam", "mse")
    with planned_for(Machine(2, cache_bytes), skips_runs=False):
        x, y = np.zeros((2048, 784), "uint8"), np.zeros((2048, 62), "float32")
        need = model.make_train_function().peak_bytes((x, y))
    assert need < x.size * 4 + y.nbytes


def mostly_attention(length, depth, pools, dropout):
    x = inputs = keras.Input((length, 16))
    for _ in range(depth):
        x += keras.layers.MultiHeadAttention(4, 4, dropout=dropout, seed=1)(x, x)
    x = keras.layers.GlobalAveragePooling1D()(x) if pools else x
    model = with_fixed_weights(keras.Model(inputs, keras.layers.Dense(1)(x)))
    model.compile("sgd", "mse")
    return model, (normal(1, length, 16), normal(1, *model.output_shape[1:]))


@pytest.mark.parametrize("pools", [False, True])
@pytest.mark.parametrize(("depth", "dropout"), [(1, 0.0), (1, 0.1), (2, 0.0)])
def test_scores_are_not_kept_even_if_their_gradient_comes_soon(depth, pools, dropout):
    with planned_for(Machine(2, 1 << 20)):
        model, batch = mostly_attention(8192, depth, pools, dropout)
        one_head_s_scores = 8192 * 8192 * 4
        assert model.make_train_function().peak_bytes(batch) < one_head_s_scores / 4

    def trained(cache_bytes):
        with planned_for(Machine(2, cache_bytes), skips_runs=False):
            model, batch = mostly_attention(100, depth, pools, dropout)
            work = work_of(lambda: model.train_on_batch(*batch))
            return model.get_weights(), work["product_flops"]

    (kept, kept_flops), (again, again_flops) = trained(1 << 20), trained(4096)
    assert again_flops > kept_flops
    assert_close(again, kept)


ON_ONE_CORE = """
import os, sys
if sys.argv[1] == "pinned":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import numpy as np, steppe, steppe.numpy as xp
steppe.config.set_threads(2)
x, w = (xp.array(np.random.default_rng(0).random(s, "f")) for s in [(2048, 32), (32, 2000)])
gradient = steppe.grad(lambda w: xp.sum(xp.tanh(x @ w / 32)))(w)
print(np.asarray(gradient).tobytes().hex(), "on 2 threads" in steppe.config.last_program())
"""


def test_two_threads_on_one_core_give_the_same_bits():
    free, pinned = (
        subprocess.check_output([sys.executable, "-c", ON_ONE_CORE, way], text=True).split()
        for way in ("free", "pinned")
    )
    assert pinned == free
    assert pinned[1] == "True"
