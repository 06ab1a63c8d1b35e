import json
import zipfile

import numpy as np
import pytest

import steppe.tf as tf
import steppe.tf.keras.backend as K
from steppe.tf.keras.layers import Dense
from steppe.tf.keras.mixed_precision import experimental as mixed_precision

keras = tf.keras
X, Y = np.float32([[1, 2], [3, -1], [0, 1], [2, 2]]), np.float32([[1], [0], [2], [-1]])
WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["plain", "traced"])


def linear():
    model = keras.Sequential(Dense(1, kernel_initializer="ones"))
    model.build((None, 2))
    return model


def test_files_name_only_keras_classes(tmp_path):
    model = keras.Sequential([Dense(3, tf.nn.relu), Dense(2, tf.tanh), Dense(1, dtype=tf.float32)])
    model.compile(
        mixed_precision.LossScaleOptimizer(keras.optimizers.Adam(lr=0.5), "dynamic"), "mse"
    )
    model.fit(X, Y, verbose=0)
    model.save(tmp_path / "model.keras")
    config = json.loads(zipfile.ZipFile(tmp_path / "model.keras").read("config.json"))
    assert "steppe" not in json.dumps(config)
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert loaded.optimizer.lr.numpy() == 0.5
    losses = [m.fit(X, Y, epochs=2, workers=2, verbose=0).history["loss"] for m in (model, loaded)]
    np.testing.assert_allclose(*losses, rtol=1e-5)


@WRAPS
@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.optimizers.Adam(0.1, amsgrad=True, weight_decay=0.1),
        lambda: keras.optimizers.SGD(0.1, momentum=0.9),
        lambda: keras.optimizers.legacy.RMSprop(0.1, momentum=0.5, centered=True),
        lambda: keras.optimizers.Adafactor(0.1),
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.Adagrad(0.1)),
    ],
)
def test_one_optimizer_serves_two_models(make, wrap):
    def trained(built_for_both):
        groups = [[tf.Variable([1.0, 2.0])], [tf.Variable([[3.0], [1.0]]), tf.Variable(4.0)]]
        optimizer = make()
        if built_for_both:
            optimizer.build(groups[0] + groups[1])
        step = wrap(lambda own: optimizer.minimize(lambda: sum(map(tf.nn.l2_loss, own)), own))
        for group in (0, 0, 1, 0, 1, 1):
            step(groups[group])
        values = [v.numpy().ravel() for v in groups[0] + groups[1]]
        return np.concatenate(values), len(optimizer.variables)

    (grown, count), (expected, expected_count) = trained(False), trained(True)
    np.testing.assert_allclose(grown, expected, rtol=1e-6)
    assert count == expected_count and not np.any(grown == [1, 2, 3, 1, 4])


@WRAPS
@pytest.mark.parametrize(
    "style", ["unscaled by the caller", "left scaled", "Keras 3", "never scaled"]
)
def test_gradients_are_unscaled_once(style, wrap):
    w = tf.Variable(1.0)
    optimizer = mixed_precision.LossScaleOptimizer(
        keras.optimizers.SGD(0.125), loss_scale="dynamic"
    )
    scale = {"Keras 3": optimizer.scale_loss, "never scaled": tf.identity}

    @wrap
    def step():
        with tf.GradientTape() as tape:
            loss = scale.get(style, optimizer.get_scaled_loss)(2 * w)
        gradients = [tape.gradient(loss, w)]
        if style == "unscaled by the caller":
            *gradients, none = optimizer.get_unscaled_gradients([*gradients, None])
            assert none is None
        optimizer.apply_gradients(zip(gradients, [w], strict=True))

    for expected in (0.75, 0.5, 0.25):
        step()
        assert w.numpy() == expected


def test_the_scale_adapts_across_separate_functions():
    w = tf.Variable(1.0)
    optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(0.125), 2.0**127, 3)

    @tf.function
    def gradients():
        with tf.GradientTape() as tape:
            loss = optimizer.get_scaled_loss(4 * w)
        return optimizer.get_unscaled_gradients(tape.gradient(loss, [w]))

    apply, seen = tf.function(lambda given: optimizer.apply(given, [w])), []
    for _ in range(5):
        apply(gradients())
        seen.append((w.numpy(), optimizer.loss_scale().numpy()))
    assert seen == [(1, 2.0**126), (1, 2.0**125), (0.5, 2.0**125), (0, 2.0**125), (-0.5, 2.0**126)]


@WRAPS
@pytest.mark.parametrize(
    "make",
    [
        lambda inner: mixed_precision.LossScaleOptimizer(inner, 128),
        lambda inner: mixed_precision.LossScaleOptimizer(inner, loss_scale=128),
        lambda inner: keras.mixed_precision.LossScaleOptimizer(inner, False, initial_scale=128),
        lambda inner: keras.optimizers.LossScaleOptimizer(inner, dynamic=False, initial_scale=128),
    ],
)
def test_a_fixed_scale_stays_fixed(make, wrap):
    made = make(keras.optimizers.SGD(0.5))
    for optimizer in (made, type(made).from_config(made.get_config())):
        w = tf.Variable(1.0)
        step = wrap(lambda x, w=w, optimizer=optimizer: optimizer.minimize(lambda: w * x, [w]))
        for x, expected in [(1.0, 0.5), (np.inf, 0.5), (np.nan, 0.5), (1.0, 0)]:
            step(tf.constant(x))
            assert (w.numpy(), optimizer.loss_scale.numpy()) == (expected, 128)
        assert isinstance(optimizer, mixed_precision.LossScaleOptimizer)


def test_a_policys_number_is_a_fixed_scale():
    mixed_precision.set_policy(mixed_precision.Policy("mixed_float16", loss_scale=64))
    model = linear()
    model.compile("sgd", "mse")
    model.fit(X * 1e4, Y, epochs=2, verbose=0)
    assert model.optimizer.loss_scale.numpy() == 64


def test_a_dynamic_policy():
    with pytest.raises(ValueError, match="dynamic"):
        mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(), "static")
    mixed_precision.set_policy(mixed_precision.Policy("mixed_float16", loss_scale="dynamic"))
    assert linear()(X).dtype == mixed_precision.global_policy().compute_dtype == tf.float16


def test_workers_reach_a_sequence_for_one_call():
    seen = set()

    class Batches(keras.utils.Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            seen.add((self.workers, self.max_queue_size))
            return X, Y

    model, batches = linear(), Batches()
    model.compile("sgd", "mse")
    model.fit(batches, workers=2, use_multiprocessing=False, max_queue_size=3, verbose=0)
    assert (seen, batches.workers) == ({(2, 3)}, 1)
    assert model.predict(x=X, workers=0, verbose=0).shape == (4, 1)


def test_a_train_step_with_compiled_loss_equals_the_default():
    class Old(keras.Sequential):
        def train_step(self, data):
            x, y = data
            with tf.GradientTape() as tape:
                y_pred = self(x, training=True)
                loss = self.compiled_loss(y, y_pred, regularization_losses=self.losses)
            self.optimizer.minimize(loss, self.trainable_variables, tape=tape)
            self.compiled_metrics.update_state(y, y_pred)
            return {metric.name: metric.result() for metric in self.metrics}

    histories = []
    for kind in (Old, keras.Sequential):
        model = kind([Dense(1, kernel_initializer="ones", kernel_regularizer="l2")])
        model.compile("sgd", lambda y, p: K.mean(K.square(y - p), axis=-1), metrics=["mae"])
        histories.append(model.fit(X, Y, epochs=3, verbose=0).history)
    assert histories[0] == {name: pytest.approx(values) for name, values in histories[1].items()}


def test_smaller_spellings():
    metric, optimizer = keras.metrics.Sum(), keras.optimizers.SGD(lr=0.5)
    metric(3.0)
    metric.reset_states()
    K.set_value(optimizer.lr, K.get_value(optimizer.lr) / 2)
    assert (metric.result().numpy(), optimizer.learning_rate.numpy()) == (0, 0.25)

    rate, w = tf.Variable(1.0), tf.Variable(0.0)
    optimizer = keras.optimizers.SGD(rate)
    rate.assign(3)
    optimizer.apply_gradients([(tf.ones([]), w)], experimental_aggregate_gradients=False)
    assert w.numpy() == -3

    model = keras.Sequential(keras.layers.SimpleRNN(2, stateful=True))
    first = model(X[None]).numpy()
    model.reset_states()
    np.testing.assert_array_equal(model(X[None]), first)
