"""A replayed step does not freeze what should change."""

import keras
import numpy as np
import pytest
from keras import layers
from reference_cases.common import normal
from support import X, Y, assert_close, regressor, work_of


class AlwaysTraining(keras.Sequential):
    def predict_step(self, x):
        return self(x, training=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.Dropout(0.5),
        lambda: layers.SpatialDropout1D(0.5),
        lambda: layers.AlphaDropout(0.5),
        lambda: layers.GaussianNoise(1.0),
        lambda: layers.GaussianDropout(0.5),
        lambda: layers.LSTM(4, dropout=0.5),
        lambda: layers.GRU(32, recurrent_dropout=0.5),
        lambda: layers.Lambda(lambda x: x + keras.random.normal(x.shape), output_shape=(2, 64)),
    ],
)
def test_random_draws_differ_from_step_to_step_and_follow_the_seed(make):
    def draws():
        keras.utils.set_random_seed(3)
        model = AlwaysTraining([keras.Input((2, 64)), make()])
        return model.predict(np.ones((5, 2, 64)), batch_size=1, verbose=0)

    first = draws()
    assert len({step.tobytes() for step in first}) == 5
    np.testing.assert_array_equal(draws(), first)


def test_a_dropout_layer_inside_a_cell_draws_at_every_time_step():
    class Cell(layers.Layer):
        state_size = 64

        def __init__(self):
            super().__init__()
            self.dropout = layers.Dropout(0.5)

        def call(self, x, states):
            y = self.dropout(x, training=True)
            return y, [y]

    steps = np.asarray(layers.RNN(Cell(), return_sequences=True)(np.ones((1, 4, 64))))[0]
    assert len({step.tobytes() for step in steps}) == 4


def test_the_learning_rate_is_live_within_an_epoch():
    model = regressor()

    def freeze(batch, logs):
        if batch == 2:
            model.optimizer.learning_rate = 0.0

    callback = keras.callbacks.LambdaCallback(on_train_batch_end=freeze)
    model.fit(X, Y, 4, shuffle=False, verbose=0, callbacks=[callback])
    three_steps = regressor()
    three_steps.fit(X[:12], Y[:12], 4, shuffle=False, verbose=0)
    assert_close(model.get_weights(), three_steps.get_weights())


def test_the_learning_rate_is_live_between_epochs():
    model, one_epoch = regressor(), regressor()
    schedule = keras.callbacks.LearningRateScheduler(lambda epoch: 0.0 if epoch else 0.01)
    model.fit(X, Y, 4, epochs=3, shuffle=False, verbose=0, callbacks=[schedule])
    one_epoch.fit(X, Y, 4, shuffle=False, verbose=0)
    assert_close(model.get_weights(), one_epoch.get_weights())


@pytest.mark.parametrize("through_a_file", [False, True])
def test_new_weights_reach_a_traced_step(through_a_file, tmp_path):
    def new_model():
        model = keras.Sequential([keras.Input((3, 4)), layers.LSTM(5), layers.Dense(1)])
        model.compile("sgd", "mse")
        return model

    x, y, model, source = normal(8, 3, 4), normal(8, 1), new_model(), new_model()
    for _ in range(2):
        for each in (model, source):
            each.train_on_batch(x, y)
            each.predict(x, verbose=0)
    if through_a_file:
        source.save_weights(tmp_path / "source.weights.h5")
        model.load_weights(tmp_path / "source.weights.h5")
    else:
        model.set_weights(source.get_weights())
    assert_close(model.predict(x, verbose=0), source.predict(x, verbose=0))
    assert work_of(lambda: model.train_on_batch(x, y))["traces"] == 0
    source.train_on_batch(x, y)
    assert_close(model.get_weights(), source.get_weights())


def test_new_statistics_reach_a_traced_normalization():
    normalization = layers.Normalization()
    model = keras.Sequential([keras.Input((3,)), normalization])
    model.predict(X, verbose=0)
    normalization.adapt(5 * X + 2)
    assert_close(model.predict(5 * X + 2, verbose=0), (X - X.mean(axis=0)) / X.std(axis=0))


def test_what_was_read_or_given_is_not_shared_with_the_model():
    model = regressor()
    model.fit(X, Y, verbose=0)
    read = [*model.get_weights(), np.asarray(model.weights[0]), model.predict(X, verbose=0)]
    copies = [array.copy() for array in read]
    model.fit(X, Y, epochs=2, verbose=0)
    model.predict(-X, verbose=0)
    np.testing.assert_equal(read, copies)

    model.set_weights(read[:4])
    read[0][...] = 0
    model.get_weights()[0][...] = 0
    np.testing.assert_equal(model.get_weights(), copies[:4])
