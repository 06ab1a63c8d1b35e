"""Models in threads, in pickles and in failing steps, and arrays that change behind their back."""

import copy
import gc
import os
import pickle
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
from keras import layers

import steppe

X = np.random.default_rng(0).normal(size=(64, 5, 4)).astype("float32")
LABELS = np.arange(64) % 3


def new_model(seed=0, dropout=0.2, **options):
    def initializer():
        return keras.initializers.RandomNormal(stddev=0.3, seed=seed)

    cell = layers.GRU(
        6,
        kernel_initializer=initializer(),
        recurrent_initializer=initializer(),
        dropout=dropout,
        seed=seed,
    )
    head = layers.Dense(3, "softmax", kernel_initializer=initializer())
    model = keras.Sequential([keras.Input((5, 4)), cell, layers.BatchNormalization(), head])
    model.compile("adam", "sparse_categorical_crossentropy", **options)
    return model


def state_of(model):
    return [v.numpy() for v in model.variables + model.optimizer.variables]


def test_models_train_in_threads_as_they_do_alone():
    def train(seed):
        model = new_model(seed)
        model.fit(X, LABELS, batch_size=16, epochs=2, shuffle=False, verbose=0)
        return state_of(model)

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(train, (1, 2, 1)))
    np.testing.assert_equal(together[0], together[2])
    np.testing.assert_equal(together[1], train(2))


def test_threads_predict_with_one_model_while_it_trains():
    # Keras's recurrent layers draw dropout masks when they predict too, which moves their seed on.
    model, alone = new_model(dropout=0), new_model(dropout=0)
    options = {"batch_size": 16, "epochs": 5, "shuffle": False, "verbose": 0}
    with ThreadPoolExecutor(4) as pool:
        training = pool.submit(model.fit, X, LABELS, **options)
        for result in pool.map(lambda rows: model.predict(X[:rows], verbose=0), [3, 4, 5] * 3):
            np.testing.assert_allclose(result.sum(1), 1, 1e-5)
        training.result()
        results = list(pool.map(model.predict_on_batch, [X[:7]] * 8))
    alone.fit(X, LABELS, **options)
    np.testing.assert_equal(state_of(model), state_of(alone))
    np.testing.assert_equal(results, [alone.predict_on_batch(X[:7])] * 8)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_of_a_trained_model_and_its_parts_are_equal_and_separate(duplicate):
    model = new_model()
    model.train_on_batch(X, LABELS)
    weights, moments = model.get_weights(), [v.numpy() for v in model.optimizer.variables]
    twin, optimizer = duplicate(model), duplicate(model.optimizer)
    np.testing.assert_equal(twin.get_weights(), weights)
    np.testing.assert_equal([v.numpy() for v in twin.optimizer.variables], moments)
    assert optimizer.get_config() == model.optimizer.get_config()
    np.testing.assert_equal(duplicate(model.weights[0]).numpy(), weights[0])
    twin.train_on_batch(X, LABELS)
    assert twin.optimizer.iterations.numpy() == 2
    np.testing.assert_equal(model.get_weights(), weights)


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize("error", [IndexError, MemoryError])
def test_a_failed_step_changes_no_weight_or_optimizer_state(error, run_eagerly):
    model = new_model(run_eagerly=run_eagerly)
    model.train_on_batch(X, LABELS)
    before, limit = state_of(model), steppe.config.memory_limit
    try:
        if error is MemoryError:
            steppe.config.memory_limit = 5000
        with pytest.raises(error):
            model.train_on_batch(X, LABELS + (error is IndexError))
    finally:
        steppe.config.memory_limit = limit
    np.testing.assert_equal(state_of(model), before)


def test_ctrl_c_does_not_cut_an_eager_step_in_two():
    class Interrupted(keras.optimizers.SGD):
        def update_step(self, gradient, variable, learning_rate):
            super().update_step(gradient, variable, learning_rate)
            if variable is model.trainable_weights[0]:
                os.kill(os.getpid(), signal.SIGINT)

    model, whole = new_model(), new_model()
    model.compile(Interrupted(), "sparse_categorical_crossentropy", run_eagerly=True)
    whole.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=True)
    with pytest.raises(KeyboardInterrupt):
        model.train_on_batch(X, LABELS)
    whole.train_on_batch(X, LABELS)
    np.testing.assert_equal(state_of(model), state_of(whole))


def test_a_dropped_model_is_freed_even_with_a_custom_gradient_in_its_trace():
    class Reversal(layers.Layer):
        strength = 0.5

        def call(self, x):
            @keras.ops.custom_gradient
            def reverse(x):
                return x, lambda upstream: -self.strength * upstream

            return reverse(x)

    model = keras.Sequential([keras.Input((4,)), layers.Dense(2), Reversal()])
    model.compile("adam", "mse")
    model.train_on_batch(X[:, 0], X[:, 0, :2])
    model.predict(X[:, 0], verbose=0)
    alive = [weakref.ref(model), weakref.ref(model.layers[1])]
    del model
    for _ in range(3):
        gc.collect()
    assert [reference() for reference in alive] == [None, None]
