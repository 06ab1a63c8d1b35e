"""Ops of TensorFlow, JAX and PyTorch on values that need a gradient."""

import contextlib
import warnings

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import scipy.special
import tensorflow as tf
import torch
from keras import layers, ops

import steppe

X = np.random.default_rng(0).standard_normal((8, 3), "float32")
REFUSED = r"(?s)test_foreign_ops\.py:\d+.*keras\.ops.*steppe\.stop_gradient"
UNTRACED = pytest.mark.filterwarnings("ignore::steppe.UntracedWarning")


def swallowing(x):
    with contextlib.suppress(Exception):
        return tf.tanh(x)
    return np.ones(x.shape, "float32")


OPS = {
    "tf": lambda x: tf.tanh(x),
    "tf_in_part": lambda x: x + tf.tanh(x).numpy(),
    "tf_operator": lambda x: tf.ones(()) * x,
    "tf_function": lambda x: tf.function(tf.tanh)(x),
    "tf_dlpack": lambda x: x + tf.experimental.dlpack.from_dlpack(ops.array(x).__dlpack__()),
    "swallowed": swallowing,
    "jax": lambda x: jnp.tanh(x),
    "jax_nn": lambda x: jax.nn.relu(x),
    "jax_array": lambda x: x + jnp.tanh(jnp.asarray(x)),
    "torch": lambda x: torch.tanh(x),
    "torch_tensor": lambda x: x + torch.tanh(torch.as_tensor(ops.array(x))),
}
THROUGH_NUMPY = {
    "numpy": lambda x: np.tanh(x),
    "numpy_in_part": lambda x: x + np.tanh(x),
    "numpy_at_length": lambda x: np.where(np.exp(x) > 1, 2 * np.exp(x), 0) + x,
    "numpy_function": lambda x: ops.divide(x, np.linalg.norm(x)),
    "numpy_element": lambda x: x * np.concatenate([x, x])[0, 0],
    "scipy_ufunc": lambda x: x * scipy.special.expit(x),
    "torch_through_numpy": lambda x: torch.tanh(torch.from_numpy(np.array(x))),
    "jax_through_numpy_in_part": lambda x: x + ops.array(jnp.tanh(np.array(x))),
}


class Cell(layers.SimpleRNNCell):
    def __init__(self, op):
        super().__init__(3, activation=op)


def model_with(place, op, **options):
    def at(name):
        return op if place == name else None

    stack = [layers.Dense(3, at("activation")), layers.Dense(3)]
    if place == "lambda":
        stack.insert(1, layers.Lambda(op, output_shape=(3,)))
    if place == "cell":
        stack[1:1] = [layers.RepeatVector(2), layers.RNN(Cell(op))]
    if place == "regularizer":
        stack[0] = layers.Dense(3, kernel_regularizer=lambda w: op(w)[0, 0])
    if place == "activity":
        stack[0] = layers.Dense(3, activity_regularizer=lambda y: op(y)[0, 0])
    model = keras.Sequential([keras.Input((3,)), *stack])
    model.compile("sgd", (lambda y, p: op(p)) if place == "loss" else "mse", **options)
    return model


@UNTRACED
@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize(
    "place", ["activation", "lambda", "cell", "regularizer", "activity", "loss"]
)
@pytest.mark.parametrize("name", OPS | THROUGH_NUMPY)
def test_a_step_is_refused_and_changes_nothing(name, place, run_eagerly):
    model = model_with(place, (OPS | THROUGH_NUMPY)[name], run_eagerly=run_eagerly)
    before = model.get_weights()
    with pytest.raises(Exception, match=REFUSED):
        model.fit(X, X, verbose=0)
    np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.parametrize("decorate", [lambda fn: fn, steppe.function], ids=["plain", "function"])
@pytest.mark.parametrize("name", OPS)
def test_a_tape_is_refused(name, decorate):
    weight = steppe.Variable(X)

    @decorate
    def step():
        with steppe.GradientTape() as tape:
            loss = ops.sum(weight * weight) + ops.sum(OPS[name](weight))
        return tape.gradient(loss, weight)

    with pytest.raises(Exception, match=REFUSED):
        step()


def test_grad_and_the_body_of_a_loop_are_refused():
    with pytest.raises(RuntimeError, match=REFUSED):
        steppe.grad(lambda x: ops.sum(x + swallowing(x)))(X)
    with pytest.raises(RuntimeError, match=REFUSED):
        steppe.grad(lambda x: steppe.fori_loop(0, 2, lambda i, t: t + tf.reduce_sum(x), x[0, 0]))(X)


def test_reading_for_logs_and_metrics_keeps_the_gradient(tmp_path):
    weight, seen = steppe.Variable(X), []
    metric = keras.metrics.MeanMetricWrapper(lambda y, p: tf.reduce_mean(tf.abs(p)))
    with tf.summary.create_file_writer(str(tmp_path)).as_default(), steppe.GradientTape() as tape:
        square = weight * weight
        seen += [float(square[0, 0]), square.numpy(), np.asarray(square), f"{square[0, 0]:.1f}"]
        seen += [tf.shape(square), tf.argmax(square), tf.tanh(steppe.stop_gradient(square))]
        tf.summary.scalar("square", square[0, 0], step=0)
        tf.debugging.assert_non_negative(square)
        metric.update_state(X, square)
        loss = ops.sum(square * tf.ones(3))
    tf.reduce_sum(square)
    np.testing.assert_allclose(tape.gradient(loss, weight), 2 * X)
    np.testing.assert_allclose(metric.result(), (X * X).mean(), 1e-5)


def test_a_custom_gradient_may_use_them():
    @steppe.custom_gradient
    def tanh(x):
        y = ops.array(tf.tanh(x))
        return y, lambda cotangent: cotangent * (1 - y * y)

    np.testing.assert_allclose(steppe.grad(lambda x: tanh(x).sum())(X), 1 - np.tanh(X) ** 2, 1e-4)


def test_a_layer_may_log_beside_other_libraries_data():
    seen = []
    logging = layers.Lambda(lambda x: (seen.append(x.numpy()), x * np.sqrt(2))[1])
    model = keras.Sequential([keras.Input((3,)), layers.Dense(3), logging])
    with steppe.GradientTape() as tape:
        loss = keras.losses.MeanSquaredError()(tf.constant(X), model(torch.tensor(X)))
    assert all(g.numpy().any() for g in tape.gradient(loss, model.trainable_weights))


@UNTRACED
def test_a_model_with_them_is_built_and_predicts():
    model = keras.Sequential([keras.Input((3,)), layers.Lambda(lambda x: ops.array(tf.tanh(x)))])
    np.testing.assert_allclose(model.predict(X, verbose=0), np.tanh(X), 1e-5)


def test_where_no_gradient_is_needed_they_train_as_keras_ops_do():
    def trained(tanh):
        keras.utils.set_random_seed(0)
        dense = layers.Dense(3, kernel_constraint=tanh)
        model = keras.Sequential([keras.Input((3,)), layers.Activation(tanh), dense])
        model.compile("sgd", "mse", metrics=[lambda y, p: tanh(p)])
        with warnings.catch_warnings(action="ignore", category=steppe.UntracedWarning):
            return [*model.fit(X, X, verbose=0).history.values(), *model.get_weights()]

    for found, expected in zip(
        trained(lambda x: tf.tanh(x)), trained(lambda x: ops.tanh(x)), strict=True
    ):
        np.testing.assert_allclose(found, expected, 1e-4)


@UNTRACED
def test_numpy_may_log_measure_and_make_constants_in_a_layer():
    seen, largest = [], keras.Variable(0.0, trainable=False)

    def watching(x):
        norm = np.linalg.norm(x)
        seen.extend([np.tanh(x), round(norm, 2), f"{norm:.1f}"])
        if x.shape == X.shape:
            largest.assign(np.abs(x).max())
        x = ops.where(np.abs(x) >= 0, x, 0) + np.zeros_like(x) + 0 * np.sign(x)
        return x * np.sqrt(1) + 0 * steppe.stop_gradient(np.exp(x)) + 0 * x.numpy()

    weights = []
    for op in (watching, lambda x: x):
        keras.utils.set_random_seed(0)
        model = model_with("activation", op)
        model.fit(X, X, shuffle=False, verbose=0)
        weights.append(model.get_weights())
    for found, expected in zip(*weights, strict=True):
        np.testing.assert_allclose(found, expected, 1e-4)
    np.testing.assert_allclose(np.tanh(largest), np.abs(seen[-3]).max(), 1e-5)
    assert steppe.grad(lambda w: ops.sum(w * seen[-3]))(X).numpy().tolist() == seen[-3].tolist()


def test_tensorflows_own_tape_is_turned_away():
    model, way_out = model_with(None, None), r"GradientTape cannot follow.*import steppe\.tf as tf"
    for total in (ops.sum, tf.reduce_sum):
        with tf.GradientTape() as tape:
            loss = total(model(tf.constant(X)))
        with pytest.raises(TypeError, match=way_out):
            tape.gradient(loss, model.trainable_variables)
    images, mean = tf.Variable(X), keras.metrics.Mean()
    with tf.GradientTape():
        mean.update_state(images)
        model(tf.stop_gradient(images))
        for x in (images, 2 * images):
            with pytest.raises(TypeError, match=rf"test_foreign_ops\.py:\d+.*{way_out}"):
                model(x)
