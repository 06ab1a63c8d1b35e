"""Where the operators of tensors follow Keras's dtype rules, and where NumPy's."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
from keras import layers, ops
from support import X, Y

import steppe
import steppe.numpy as xp


def scaled(x):
    return x * np.sqrt(2)


def dtype_in_a_layer(function, dtype="float32"):
    class Caller(layers.Layer):
        def call(self, x):
            return function(x)

    return Caller(dtype=dtype)(ops.ones(2, dtype)).dtype


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_every_part_of_a_step_stays_in_float32(run_eagerly):
    seen = {}

    def note(part, x):
        seen[part] = scaled(x).dtype
        return x

    class Model(keras.Sequential):
        def train_step(self, data):
            note("step", data[0])
            return super().train_step(data)

    model = Model([layers.Dense(2, lambda x: note("layer", x))])
    model.compile(
        "sgd",
        lambda y, p: note("loss", y - p) ** 2,
        metrics=[lambda y, p: note("metric", y - p)],
        run_eagerly=run_eagerly,
    )
    model.fit(X, Y, verbose=0)
    assert seen == dict.fromkeys(["step", "layer", "loss", "metric"], np.float32)


def test_a_loss_called_alone_stays_in_float32():
    class Scaled(keras.Loss):
        def call(self, y_true, y_pred):
            self.seen = scaled(y_true - y_pred).dtype
            return y_pred

    loss = Scaled()
    loss(Y, Y)
    assert loss.seen == "float32"


def test_a_carry_keeps_its_dtype():
    def decayed_sum(x):
        return ops.scan(lambda total, step: (scaled(total) + step, None), x[0], x)[0]

    assert dtype_in_a_layer(decayed_sum) == "float32"


def test_64_bits_that_were_asked_for_stay():
    assert dtype_in_a_layer(scaled, "float64") == "float64"
    assert dtype_in_a_layer(lambda x: x * xp.ones(2, "float64")) == "float64"


def test_numpy_functions_and_other_threads_keep_numpy_rules():
    assert dtype_in_a_layer(lambda x: xp.multiply(x, np.sqrt(2))) == "float64"
    with ThreadPoolExecutor(1) as pool:
        assert dtype_in_a_layer(lambda x: pool.submit(scaled, x).result()) == "float64"


def test_numpy_rules_return_after_a_layer_even_if_it_fails():
    with pytest.raises(ValueError, match="broadcast"):
        dtype_in_a_layer(lambda x: x * np.ones(3))
    assert scaled(ops.ones(2)).dtype == "float64"


def test_a_trace_is_not_shared_between_the_rules():
    function = steppe.function(scaled)
    assert function(ops.ones(2)).dtype == "float64"
    assert dtype_in_a_layer(function) == "float32"
    assert function(ops.ones(2)).dtype == "float64"
