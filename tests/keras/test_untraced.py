"""Python code that needs a tensor's value runs untraced, with the results of `run_eagerly`."""

import inspect
import warnings

import keras
import numpy as np
import pytest
from keras import layers, ops
from reference_cases.common import normal
from support import X, Y, assert_close, steps_taken

import steppe


class Gate(layers.Layer):
    def call(self, x):
        if ops.mean(x[0]) > 0:
            return x
        return -2 * x


class LateCheck(keras.Sequential):
    """Needs a value only after the optimizer and the metrics have had their turn."""

    def train_step(self, data):
        logs = super().train_step(data)
        if logs["loss"] > 1:
            self.weights[0].assign(0.9 * self.weights[0])
        return logs


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(i for i, line in enumerate(lines) if text in line)


def outcome(kind, gate, source, **options):
    keras.utils.set_random_seed(0)
    stack = [layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.3), gate()]
    model = kind([keras.Input((3,)), *stack, layers.Dense(2, activity_regularizer="l2")])
    model.compile("adam", "mse", metrics=["mae"], **options)
    history = model.fit(*source(), epochs=2, steps_per_epoch=4, validation_data=(X, Y), verbose=0)
    assert steps_taken(model) == 8
    state = [np.asarray(v) for v in model.variables + model.optimizer.variables]
    return history.history, state, model.predict(X, 16, verbose=0)


@pytest.mark.parametrize(
    ("kind", "gate", "culprit"),
    [(keras.Sequential, Gate, Gate.call), (LateCheck, layers.Identity, LateCheck.train_step)],
)
@pytest.mark.parametrize(
    "source",
    [lambda: (X, Y), lambda: [((X[i : i + 8], Y[i : i + 8]) for i in range(8))]],
    ids=["arrays", "generator"],
)
def test_one_warning_names_the_line_and_nothing_is_applied_twice(kind, gate, culprit, source):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        expected = outcome(kind, gate, source, run_eagerly=True)
        assert caught == []
        assert_close(outcome(kind, gate, source), expected)
    (warning,) = caught
    assert f"{__file__}:{line_of(culprit, 'if ')} needs" in str(warning.message)


class Cell(layers.SimpleRNNCell):
    """With `reads`, it chooses in Python what it otherwise chooses with `where`."""

    reads = False

    def call(self, x, states, training=False):
        y, _ = super().call(x, states, training)
        positive = ops.sum(y) > 0
        y = (y if positive else -0.5 * y) if self.reads else ops.where(positive, y, -0.5 * y)
        return y, [y]


@pytest.mark.parametrize("options", [{"return_sequences": True}, {"go_backwards": True}])
def test_a_recurrent_cell_may_read_values(options):
    x = normal(8, 4, 3)
    x[0, 2:] = x[1, :1] = x[2, 1] = 0

    def trained(reads):
        keras.utils.set_random_seed(0)
        cell = Cell(2, dropout=0.2)
        cell.reads = reads
        stack = [layers.Masking(), layers.RNN(cell, **options)]
        model = keras.Sequential([keras.Input((4, 3)), *stack])
        model.compile("sgd", lambda y, found: ops.mean(ops.square(found - 1), axis=-1))
        model.fit(x, x, batch_size=4, verbose=0)
        return model.get_weights(), model.predict(x, verbose=0)

    with pytest.warns(UserWarning, match="untraced"):
        assert_close(trained(reads=True), trained(reads=False))


def test_a_shape_that_depends_on_values_is_found_untraced():
    class Positives(keras.Model):
        def call(self, x):
            return x[x > 0]

    with pytest.warns(UserWarning, match="`predict_step` runs untraced"):
        assert_close(Positives().predict(X, 8, verbose=0), X[X > 0])


def test_predict_works_under_a_tape_and_inside_a_function():
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2)])
    with steppe.GradientTape():
        assert_close(model.predict(X, verbose=0), model(X))
    decorated = steppe.function(lambda: model.predict(X, verbose=0))
    with pytest.warns(UserWarning, match="untraced"):
        decorated()
    model.layers[0].bias.assign([1, 2])
    assert_close(decorated(), model(X))
