"""`fit`, `evaluate` and `predict`: their arguments, their inputs and their traces."""

import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers, ops
from reference_cases.common import normal, uniform
from support import X, Y, assert_close, regressor, steps_taken, work_of

import steppe


def trained(*data, model=None, **options):
    model = model or regressor()
    history = model.fit(*data, **{"epochs": 2, "shuffle": False, "verbose": 0} | options)
    return history.history, model.get_weights()


def batches():
    return [(X[i : i + 8], Y[i : i + 8]) for i in range(0, len(X), 8)]


class Dataset(keras.utils.PyDataset):
    def __len__(self):
        return len(batches())

    def __getitem__(self, index):
        return batches()[index]


class RowRecorder(keras.Model):
    """Its loss, metrics and data are a user's own. It notes the first feature of each row."""

    def __init__(self):
        super().__init__()
        self.seen = self.add_weight((48,), "zeros", trainable=False)
        self.count = self.add_weight((), "zeros", dtype="int32", trainable=False)

    def train_step(self, x):
        self.seen.assign(ops.slice_update(self.seen, [self.count], x[:, 0]))
        self.count.assign_add(len(x))
        return {"rows": self.count}


def rows_seen(**options):
    model = RowRecorder()
    model.compile()
    history = model.fit(np.arange(10.0)[:, None], batch_size=4, verbose=0, **options)
    return model.seen.numpy()[: int(history.history["rows"][-1])].astype(int).tolist()


def test_fit_equals_a_loop_of_train_on_batch():
    model = regressor()
    for x, y in 2 * batches():
        model.train_on_batch(x, y)
    assert_close(trained(X, Y, batch_size=8)[1], model.get_weights())


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype("float64"),
        lambda a: a.astype(">f4"),
        lambda a: np.repeat(a[::-1], 2, axis=1)[::-1, ::2],
        np.asfortranarray,
        pd.DataFrame,
        lambda a: pd.DataFrame(a).astype({0: "Float64"}),
        ops.convert_to_tensor,
        np.ndarray.tolist,
        lambda a: a.astype(object),
        lambda a: a.astype(np.longdouble),
    ],
    ids="float64 big_endian strided fortran pandas nullable tensor list object long".split(),
)
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_form_of_an_array_does_not_matter(convert, shuffle):
    def run(x, y):
        keras.utils.set_random_seed(1)
        return trained(x, y, batch_size=8, shuffle=shuffle, validation_split=0.25)

    assert_close(run(convert(X), convert(Y)), run(X, Y))


def test_a_dict_may_hold_lists_and_series():
    inputs = {name: keras.Input((1,), name=name) for name in "ab"}
    model = keras.Model(inputs, inputs["a"] - inputs["b"])
    found = model.predict({"b": pd.Series(X[:, 1]), "a": X[:, :1].tolist()}, verbose=0)
    assert_close(found, X[:, :1] - X[:, 1:2])


def test_a_mapped_file_is_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((400_000, 3)))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    model = regressor()
    options = {
        "batch_size": 8,
        "steps_per_epoch": 2,
        "validation_split": 0.5,
        "validation_steps": 1,
    }
    trained(x, x[:, :2], model=model, **options)
    tracemalloc.start()
    trained(x, x[:, :2], model=model, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_datasets_and_generators_equal_arrays():
    expected = trained(X, Y, batch_size=8, validation_data=(X, Y))
    assert_close(trained(Dataset(), validation_data=Dataset()), expected)
    generator = (batch for batch in 2 * batches())
    assert_close(trained(generator, steps_per_epoch=6, validation_data=(X, Y)), expected)


@pytest.mark.parametrize("options", [{"run_eagerly": True}, {"steps_per_execution": 3}])
def test_the_way_of_running_does_not_matter(options):
    def run(model):
        keras.utils.set_random_seed(1)
        found = trained(X, Y, model=model, batch_size=8, shuffle=True, validation_split=0.2)
        return found, model.predict(X, 8, verbose=0), model.evaluate(Dataset(), verbose=0)

    assert_close(run(regressor(**options)), run(regressor()))


def test_run_eagerly_gives_layers_values():
    sums = []
    spy = layers.Lambda(lambda x: (sums.append(float(ops.sum(x))), x)[1], output_shape=(3,))
    model = keras.Sequential([keras.Input((3,)), spy, layers.Dense(2)])
    model.compile("sgd", "mse", run_eagerly=True)
    model.fit(X, Y, 22, shuffle=False, verbose=0)
    assert_close(sums, [float(X[:22].sum()), float(X[22:].sum())])


def test_shuffling_takes_every_row_once_in_a_new_order():
    rows = rows_seen(epochs=2)
    assert sorted(rows[:10]) == sorted(rows[10:]) == list(range(10))
    assert rows[:10] != rows[10:]


def test_batch_shuffling_keeps_rows_in_their_batch():
    rows = rows_seen(shuffle="batch")
    assert [row // 4 for row in rows] == [row // 4 for row in range(10)]
    assert rows != sorted(rows)


def test_short_epochs_continue_through_the_data():
    assert rows_seen(shuffle=False, steps_per_epoch=1, epochs=4) == [*range(10), 0, 1, 2, 3]
    with pytest.warns(UserWarning, match="ran out of data"):
        assert rows_seen(shuffle=False, steps_per_epoch=5) == list(range(10))


def test_executions_are_whole_for_arrays_as_for_datasets():
    from_arrays, from_dataset = regressor(steps_per_execution=2), regressor(steps_per_execution=2)
    assert_close(
        trained(X, Y, model=from_arrays, batch_size=8, steps_per_epoch=3, epochs=1),
        trained(Dataset(), model=from_dataset, steps_per_epoch=3, epochs=1),
    )
    assert steps_taken(from_arrays) == 4


def test_validation_steps_start_again_each_epoch():
    model = regressor(keras.optimizers.SGD(0.0))
    history, _ = trained(
        X, Y, model=model, batch_size=8, validation_data=(X, Y), validation_steps=1
    )
    assert_close(history["val_loss"], 2 * [model.test_on_batch(X[:8], Y[:8])])


def test_validation_weights_weigh_the_loss():
    model, weights = regressor(keras.optimizers.SGD(0.0)), uniform(44)
    history, _ = trained(X, Y, model=model, validation_data=(X, Y, weights), validation_freq=2)
    errors = np.square(model.predict(X, verbose=0) - Y).mean(axis=1)
    assert_close(history["val_loss"], [float(np.mean(errors * weights))])


def test_class_weights_equal_sample_weights():
    labels = (X[:, :1] > 0).astype("int64")
    weights = np.where(labels[:, 0], 3.0, 1.0)
    by_class, by_row = regressor(), regressor()
    assert_close(
        by_class.train_on_batch(X, labels, class_weight={1: 3.0}),
        by_row.train_on_batch(X, labels, sample_weight=weights),
    )
    assert_close(
        trained(X, labels, class_weight={1: 3.0}), trained(X, labels, sample_weight=weights)
    )


def test_a_step_is_traced_once_for_each_batch_shape():
    model = regressor()
    trained(X, Y, model=model, batch_size=8, validation_data=(X, Y))
    again = work_of(lambda: trained(X, Y, model=model, batch_size=8, validation_data=(X, Y)))
    assert again["traces"] == again["programs_compiled"] == 0
    assert work_of(lambda: trained(X[:41], Y[:41], model=model, batch_size=8))["traces"] == 1


def test_a_new_compile_or_trainable_takes_effect():
    model = regressor()
    _, before = trained(X, Y, model=model)
    model.layers[0].trainable = False
    _, after = trained(X, Y, model=model)
    assert [np.array_equal(a, b) for a, b in zip(before, after, strict=True)] == [1, 1, 0, 0]
    model.evaluate(X, Y, verbose=0)
    model.compile("sgd", "mae")
    assert_close(
        model.evaluate(X, Y, verbose=0), float(np.abs(model.predict(X, verbose=0) - Y).mean())
    )


def test_a_frozen_variable_and_lora_take_effect_between_batches():
    def changed_by_a_step():
        before = [np.array(weight) for weight in model.weights]
        model.train_on_batch(X, Y)
        return [
            w.name for w, old in zip(model.weights, before, strict=True) if (w.numpy() != old).any()
        ]

    model = regressor()
    for _ in range(2):
        assert changed_by_a_step() == ["kernel", "bias", "kernel", "bias"]
    model.layers[0].bias.trainable = False
    assert changed_by_a_step() == ["kernel", "kernel", "bias"]
    model.layers[1].enable_lora(1)
    model.compile("sgd", "mse")
    assert changed_by_a_step() == ["kernel", "bias", "lora_kernel_b"]


def test_a_custom_step_builds_its_layers_and_trains():
    class Custom(keras.Model):
        def __init__(self):
            super().__init__()
            self.hidden, self.head = layers.Dense(5, "tanh"), layers.Dense(2)
            self.error = keras.metrics.Mean(name="error")

        def train_step(self, data):
            x, y = data
            with steppe.GradientTape() as tape:
                error = ops.mean(ops.square(self.head(self.hidden(x)) - y))
            self.optimizer.apply(
                tape.gradient(error, self.trainable_weights), self.trainable_weights
            )
            self.error.update_state(error)
            return {"error": self.error.result()}

    model = Custom()
    model.compile(keras.optimizers.SGD(0.1))
    history, _ = trained(X, X[:, :2], model=model, batch_size=4, epochs=5)
    assert history["error"][-1] < history["error"][0] / 4
    assert steps_taken(model) == 55


def test_a_step_that_always_makes_variables_is_refused():
    class Wasteful(keras.Model):
        def predict_step(self, x):
            return layers.Dense(1)(x)

    with pytest.raises(ValueError, match="new variables on every call"):
        Wasteful().predict(X, 4, verbose=0)


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_predict_keeps_the_structure_and_order_of_results():
    class Several(keras.Model):
        def call(self, x):
            return {"twice": 2 * x, "rest": [ops.argmax(x, axis=1), ops.sum(x, 0, keepdims=True)]}

    sums = np.stack([x.sum(axis=0) for x, _ in batches()])
    expected = {"twice": 2 * X, "rest": [X.argmax(axis=1).astype("int32"), sums]}
    assert_close(Several().predict(X, 8, verbose=0), expected)
    assert_close(Several().predict(((x,) for x, _ in batches()), verbose=0), expected)
    assert_close(Several().predict(X, 8, steps=2, verbose=0)["twice"], 2 * X[:16])
    assert_close(Several().predict_on_batch(X)["twice"], 2 * X)


def test_a_stateful_layer_carries_its_state_from_batch_to_batch():
    model = keras.Sequential([keras.Input((3, 2), batch_size=4), layers.GRU(3, stateful=True)])
    x = normal(16, 3, 2)
    expected = np.concatenate([model(batch) for batch in np.split(x, 4)])
    model.layers[0].reset_state()
    assert_close(model.predict(x, 4, verbose=0), expected)


@pytest.mark.parametrize("layer", [layers.LSTM, layers.GRU])
def test_a_stateful_layer_trains_as_one_that_is_handed_its_state(layer):
    x, y = normal(12, 3, 2), normal(12, 3)
    model = keras.Sequential([keras.Input((3, 2), batch_size=4), layer(3, stateful=True)])
    plain = layer(3, return_state=True)
    plain.build((4, 3, 2))
    plain.set_weights(model.get_weights())
    model.compile(keras.optimizers.SGD(0.5), "mse")
    reset = keras.callbacks.LambdaCallback(lambda epoch, logs: model.layers[0].reset_state())
    _, weights = trained(x, y, model=model, batch_size=4, callbacks=[reset])

    optimizer = keras.optimizers.SGD(0.5)
    for first in 2 * [0, 4, 8]:
        if first == 0:
            state = None
        with steppe.GradientTape() as tape:
            found, *state = plain(x[first : first + 4], initial_state=state)
            loss = ops.mean(ops.square(found - y[first : first + 4]))
        optimizer.apply(tape.gradient(loss, plain.weights), plain.weights)
    assert_close(weights, plain.get_weights())


def test_an_optional_input_may_be_none():
    class Shift(layers.Layer):
        def call(self, x, by=None):
            return x if by is None else x + by

    inputs = [keras.Input((3,)), keras.Input((3,), optional=True)]
    model = keras.Model(inputs, Shift()(*inputs))
    assert_close(model.predict([X, None], verbose=0), X)
    assert_close(model.predict([X, X], verbose=0), 2 * X)


def test_loss_scaling_skips_a_step_that_overflows():
    model = regressor(
        keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=4.0)
    )
    before = model.get_weights()
    model.train_on_batch(X, np.full_like(Y, np.inf))
    assert_close(model.get_weights(), before)
    assert float(model.optimizer.dynamic_scale) == 2


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16", "float64"])
def test_other_precisions_train(policy):
    x = normal(32, 4, 3)
    stack = [layers.LSTM(8, dtype=policy), layers.Dense(1, dtype=policy)]
    model = keras.Sequential([keras.Input((4, 3)), *stack])
    model.compile(keras.optimizers.Adam(0.05), "mse")
    history, _ = trained(x, x[:, -1, :1], model=model, epochs=20)
    assert history["loss"][-1] < history["loss"][0] / 3
    assert model(x).dtype.name == policy.removeprefix("mixed_")
