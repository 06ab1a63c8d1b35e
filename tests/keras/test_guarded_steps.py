"""Traced steps follow Python's state as steps that run eagerly do."""

import gc
import random
import weakref

import keras
import numpy as np
import pytest
from keras import layers, ops
from support import X, Y, assert_close, regressor, work_of

import steppe
from keras_steppe.src import replays

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")

SETTINGS = {"scale": 1.0}


class Scale(layers.Layer):
    power = 1

    def build(self, shape):
        self.factor, self.shift, self._gain = 1.0, np.zeros(shape[-1], "float32"), ops.ones(())

    def call(self, x):
        return (x * self.factor * self._gain * SETTINGS["scale"] + self.shift) ** self.power


class Weighted(keras.losses.Loss):
    weight = 1.0

    def call(self, y, found):
        return self.weight * ops.mean(ops.square(y - found), axis=-1)


def new_model(*more, **options):
    keras.utils.set_random_seed(0)
    SETTINGS["scale"] = 1.0
    stack = [
        layers.Dense(4, "tanh", kernel_regularizer="l2", name="first"),
        layers.BatchNormalization(name="norm"),
        layers.Dropout(0.5, name="drop"),
        Scale(name="scale"),
    ]
    model = keras.Sequential([keras.Input((3,)), *stack, *more, layers.Dense(2)])
    metrics = [keras.metrics.BinaryAccuracy()]
    model.compile(keras.optimizers.SGD(0.05, 0.9), Weighted(), metrics=metrics, **options)
    return model


def setting(owner, name, value):
    return lambda model: setattr(owner(model), name, value)


def layer(name):
    return lambda model: model.get_layer(name)


CHANGES = {
    "rate": setting(layer("drop"), "rate", 0.1),
    "activation": setting(layer("first"), "activation", keras.activations.relu),
    "momentum": setting(layer("norm"), "momentum", 0.5),
    "trainable": setting(layer("first"), "trainable", False),
    "a weight's trainable": setting(lambda model: model.weights[0], "trainable", False),
    "regularizer": setting(lambda model: model.weights[0].regularizer, "l2", 0.5),
    "constraint": setting(lambda model: model.weights[0], "constraint", keras.constraints.NonNeg()),
    "own attribute": setting(layer("scale"), "factor", 0.5),
    "class default": setting(layer("scale"), "power", 2),
    "private tensor": lambda model: setattr(model.get_layer("scale"), "_gain", ops.array(0.5)),
    "array in place": lambda model: model.get_layer("scale").shift.fill(1),
    "global": lambda model: SETTINGS.update(scale=0.5),
    "optimizer": setting(lambda model: model.optimizer, "momentum", 0.1),
    "clipping": setting(lambda model: model.optimizer, "clipvalue", 0.01),
    "loss": setting(lambda model: model.loss, "weight", 3.0),
    "metric": setting(lambda model: model.metrics[1].metrics[0], "_fn_kwargs", {"threshold": 9}),
}


def trained(model, at_batch, source=lambda: {"x": X, "y": Y, "batch_size": 8, "shuffle": False}):
    callback = keras.callbacks.LambdaCallback(on_train_batch_end=lambda i, logs: at_batch(i))
    history = model.fit(**source(), verbose=0, callbacks=[callback]).history
    return history, model.get_weights(), model.predict(X, verbose=0)


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_in_the_middle_of_an_epoch_holds_from_the_next_step(name):
    def outcome(**options):
        model = new_model(**options)
        model.predict(X, verbose=0)
        return trained(model, lambda i: i == 2 and CHANGES[name](model))

    assert_close(outcome(), outcome(run_eagerly=True))


def test_a_value_that_a_callback_changes_at_every_batch_is_not_traced_each_time():
    def outcome(**options):
        model = new_model(**options)
        batches = ((X[:8], Y[:8]) for _ in range(40))
        scale = model.get_layer("scale")
        return trained(
            model, lambda i: setattr(scale, "factor", 1 / (i + 1)), lambda: {"x": batches}
        )

    found = []
    with replays.switched_off():  # The traces of its layers are not the step's.
        assert work_of(lambda: found.append(outcome()))["traces"] <= 12
    assert_close(outcome(), found[0])
    assert_close(found[0], outcome(run_eagerly=True))


def test_two_states_take_two_traces_and_other_activity_none():
    model = new_model()

    def both():
        for model.get_layer("first").trainable in (True, False):
            model.fit(X, Y, 8, validation_data=(X, Y), verbose=0)
            model.predict(X, verbose=0)
            model(X), model.get_config(), model.summary(print_fn=lambda *_, **__: None)
            model.epochs_done = random.random()

    both(), both()
    new_model().fit(X, Y, verbose=0)
    assert work_of(both)["traces"] == 0


def test_a_callback_that_the_loss_reads_may_keep_notes_of_its_own():
    class Annealing(keras.callbacks.Callback):
        def on_train_begin(self, logs=None):
            self.beta, self.step, self.losses = 0.5, 0, []

        def on_train_batch_end(self, batch, logs=None):
            self.step += 1
            self.losses.append(logs["loss"])

    annealing, model = Annealing(), new_model()
    model.compile("sgd", lambda y, found: annealing.beta * ops.square(y - found))

    def fit():
        model.fit(X, Y, 8, callbacks=[annealing], verbose=0)

    fit(), fit()
    assert work_of(fit)["traces"] == 0


def test_keras_settings_are_guarded():
    model = keras.Sequential(
        [keras.Input((3,)), layers.Lambda(lambda x: x + keras.config.epsilon())]
    )
    epsilon = keras.config.epsilon()
    model.predict(X, verbose=0)
    keras.config.set_epsilon(1.0)
    try:
        assert_close(model.predict(X, verbose=0), X + 1)
    finally:
        keras.config.set_epsilon(epsilon)


class Keeper(layers.Layer):
    def call(self, x):
        self.last = 2 * x
        return self.last / 2


def test_storing_an_output_causes_no_trace_and_keeps_its_value():
    def traces(middle):
        model = new_model(middle)
        work = work_of(lambda: model.fit(X, Y, 7, epochs=3, validation_data=(X, Y), verbose=0))
        return work["traces"]

    keeper = Keeper()
    assert traces(keeper) == traces(layers.Identity())
    model = keras.Sequential([keras.Input((3,)), keeper])
    assert_close(model.predict(X[:20], 8, verbose=0), X[:20])
    assert_close(keeper.last, 2 * X[16:20])


class Noise(layers.Layer):
    def call(self, x):
        return x + np.random.normal(size=x.shape).astype("float32") * random.random()  # noqa: NPY002


class WarmUp(layers.Layer):
    steps = 0

    def call(self, x, training=False):
        if training:
            self.steps += 1
        return x * min(1, self.steps / 4)


class Recorder(layers.Layer):
    def __init__(self):
        super().__init__()
        self.means = []

    def call(self, x):
        self.means.append(ops.mean(x))
        return x


@pytest.mark.parametrize("kind", [Noise, WarmUp, Recorder])
def test_draws_and_effects_that_matter_happen_in_every_step(kind):
    def outcome(**options):
        model = new_model(middle := kind(), **options)
        keras.utils.set_random_seed(1)
        means = getattr(middle, "means", [])
        means.clear()
        history = model.fit(X, Y, 4, epochs=2, shuffle=False, verbose=0).history
        return history, model.get_weights(), [float(x) for x in means]

    with pytest.warns(steppe.UntracedWarning):
        assert_close(outcome(), outcome(run_eagerly=True))


def test_counting_traces_in_a_step_works_as_on_other_backends():
    calls, shapes = [0], []

    class Counting(keras.Sequential):
        count = 0

        def train_step(self, data):
            calls[0] = calls[0] + 1
            self.count += 1
            shapes.append(data[0].shape)
            return super().train_step(data)

    model = Counting([keras.Input((3,)), layers.Dense(2)])
    model.compile("adam", "mse")
    model.fit(X[:32], Y[:32], 4, epochs=2, verbose=0)
    assert calls[0] == model.count == len(shapes) == 2


def test_a_step_serves_one_global_model_after_another_and_keeps_none():
    @steppe.function
    def step():
        with steppe.GradientTape() as tape:
            loss = ops.mean(ops.square(model(X) - 9))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    alive = []
    for steps in (1, 1, 3, 3):
        model = keras.Sequential([keras.Input((3,)), layers.Dense(1)])
        optimizer = keras.optimizers.Adam(0.1)
        for _ in range(steps):
            step()
        assert float(model.weights[1][0]) == pytest.approx(0.1 * steps, rel=0.02)
        alive.append(weakref.ref(model))
    gc.collect()
    assert [each() is not None for each in alive] == [False, False, False, True]


def test_a_function_follows_the_keras_code_that_calls_it():
    dropout, dense = layers.Dropout(0.5), layers.Dense(1, kernel_initializer="ones")
    dropped, ones = steppe.function(lambda x: dropout(x)), np.ones((1, 64), "float32")

    class Outer(layers.Layer):
        def call(self, x):
            return dropped(x)

    outer = Outer()
    assert [bool(ops.all(outer(ones, training=flag))) for flag in (False, True)] == [True, False]
    summed = steppe.function(dense)
    assert [float(summed(ones)[0, 0]) for _ in range(2)] == [64, 64]
    with keras.StatelessScope([(dense.bias, ops.ones(1))]):
        assert float(summed(ones)[0, 0]) == 65


def test_a_changing_number_stays_a_number_inside_a_layer():
    class Scaled(layers.Layer):
        def call(self, x, scale):
            return x * ((1 + scale - 1) * 1e10) * isinstance(scale, float)

    scaled = Scaled()
    f = steppe.function(lambda x, scale: scaled(x, scale=scale))
    for scale in (1e-10, 2e-10, 3e-10):
        assert_close(f(X, scale), scaled(X, scale=scale))


def test_steps_that_freeze_and_thaw_a_model_stay_traced():
    def outcome(decorate):
        model = regressor()

        @decorate
        def step(frozen):
            model.layers[0].trainable = not frozen
            with steppe.GradientTape() as tape:
                loss = ops.mean(ops.square(model(X) - Y))
            weights = model.trainable_weights
            for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
                weight.assign_sub(0.1 * gradient)

        def rounds():
            for frozen in (True, False) * 5:
                step(frozen)
                assert len(model.trainable_weights) == (2 if frozen else 4)

        return work_of(rounds)["traces"], model.get_weights()

    traces, weights = outcome(steppe.function)
    assert traces == 2
    assert_close(weights, outcome(lambda step: step)[1])


def test_a_value_that_changes_with_every_epoch_stays_traced():
    model, runs = new_model(), []
    scale = model.get_layer("scale")

    def begin(epoch, logs):
        scale.factor = 1 / (epoch + 1)
        runs.append(steppe.config.counters().traces)

    callback = keras.callbacks.LambdaCallback(on_epoch_begin=begin)
    model.fit(X, Y, 4, epochs=14, verbose=0, callbacks=[callback])
    assert set(np.diff(runs[1:])) == {1}


def test_masks_go_into_and_out_of_a_function():
    embed, pool = layers.Embedding(9, 2, mask_zero=True), layers.GlobalAveragePooling1D()
    traced_embed, traced_pool = steppe.function(embed), steppe.function(pool)
    for ids in ([[1, 2, 0]], [[3, 0, 0]], [[4, 5, 6]], [[0, 7, 0]]):
        assert_close(traced_pool(traced_embed(np.array(ids))), pool(embed(np.array(ids))))


def test_losses_that_layers_add_in_a_function_are_each_calls():
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2, activity_regularizer="l2")])
    forward = steppe.function(model)

    def slope(call, x):
        with steppe.GradientTape() as tape:
            call(x)
            (loss,) = model.losses
        return loss, tape.gradient(loss, model.weights)

    for x in (X[:4], X[4:8], X[8:12]):
        assert_close(slope(forward, x), slope(model, x))


def test_a_cell_may_store_what_means_nothing_outside_its_loop():
    class Cell(layers.SimpleRNNCell):
        def call(self, x, states, training=False):
            self.latest, states = super().call(x, states, training)
            return self.latest, states

    model, x = keras.Sequential([keras.Input((3, 1)), layers.RNN(Cell(2))]), X[..., None]
    assert_close(model.predict(x, verbose=0), model(x))
    assert work_of(lambda: model.predict(x, verbose=0))["traces"] == 0


def test_a_new_seed_reaches_a_traced_draw():
    draw = steppe.function(lambda: keras.random.normal((2,)))

    def draws():
        keras.utils.set_random_seed(5)
        return [draw().tolist() for _ in range(4)]

    assert draws() == draws()
