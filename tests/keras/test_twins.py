"""Different ways to write one program give equal results and do the same work.

test_counts.py counts such pairs at full size, and `make twins` times them.
"""

import re

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers, ops
from reference_cases.common import integers, normal, uniform, with_fixed_weights
from support import X, Y, assert_close, regressor, work_of

import steppe

SEQUENCES, TARGETS = normal(8, 6, 3), normal(8, 1)


def recurrent(layer):
    return with_fixed_weights(keras.Sequential([keras.Input((6, 3)), layer, layers.Dense(1)]))


def steady(step, model):
    """The weights after four steps, and the work of the last."""
    for _ in range(3):
        step()
    work = work_of(step)
    assert work["product_flops"] > 0
    assert work["traces"] == work["programs_compiled"] == 0
    return model.get_weights(), work


class TwoLosses:
    """One loss trains every weight, and a second one the head alone."""

    def __init__(self):
        self.model = self.forward = recurrent(layers.LSTM(5))
        self.all, self.head = self.model.trainable_weights, self.model.layers[-1].trainable_weights
        self.optimizers = [keras.optimizers.Adam(0.01), keras.optimizers.Adam(0.01)]

    def losses(self, x, y):
        error = self.forward(x) - y
        return ops.mean(ops.square(error)), ops.mean(ops.abs(error))

    def update(self, for_all, for_head):
        self.optimizers[0].apply(for_all, self.all)
        self.optimizers[1].apply(for_head, self.head)

    def one_tape_after_another(self, x, y):
        with steppe.GradientTape() as tape:
            first, _ = self.losses(x, y)
        for_all = tape.gradient(first, self.all)
        with steppe.GradientTape() as tape:
            _, second = self.losses(x, y)
        self.update(for_all, tape.gradient(second, self.head))

    def persistent_tape(self, x, y, look=lambda loss: None):
        with steppe.GradientTape(persistent=True) as tape:
            first, second = self.losses(x, y)
        look(first)
        self.update(tape.gradient(first, self.all), tape.gradient(second, self.head))

    def side_by_side(self, x, y):
        with steppe.GradientTape() as one, steppe.GradientTape() as other:
            first, second = self.losses(x, y)
        self.update(one.gradient(first, self.all), other.gradient(second, self.head))


def train_with_tapes(form, decorate=steppe.function, decorate_forward=False, **options):
    trainer = TwoLosses()
    if decorate_forward:
        trainer.forward = steppe.function(trainer.model)
    step = decorate(lambda x, y: form(trainer, x, y, **options))
    x, y = ops.array(SEQUENCES), ops.array(TARGETS)
    return steady(lambda: step(x, y), trainer.model)


def undecorated(function):
    return function


@pytest.mark.parametrize("decorate", [steppe.function, undecorated])
@pytest.mark.parametrize("form", [TwoLosses.persistent_tape, TwoLosses.side_by_side])
def test_the_arrangement_of_tapes_does_not_matter(form, decorate):
    weights, work = train_with_tapes(form, decorate)
    expected_weights, expected_work = train_with_tapes(TwoLosses.one_tape_after_another, decorate)
    assert_close(weights, expected_weights)
    assert work == expected_work


@pytest.mark.parametrize("decorate_forward", [False, True])
def test_the_decorator_saves_no_products(decorate_forward):
    weights, work = train_with_tapes(TwoLosses.persistent_tape, undecorated, decorate_forward)
    expected_weights, expected_work = train_with_tapes(TwoLosses.persistent_tape)
    assert_close(weights, expected_weights)
    assert work["programs_run"] == 1
    assert work["product_flops"] == expected_work["product_flops"]


def test_reading_the_loss_early_costs_at_most_one_forward_pass():
    weights, work = train_with_tapes(TwoLosses.persistent_tape, undecorated, look=float)
    expected_weights, expected_work = train_with_tapes(TwoLosses.persistent_tape)
    model = recurrent(layers.LSTM(5))
    forward = work_of(lambda: model.predict_on_batch(SEQUENCES))
    assert_close(weights, expected_weights)
    assert work["product_flops"] <= expected_work["product_flops"] + forward["product_flops"]


class OwnLstmCell(layers.Layer):
    state_size = (5, 5)

    def build(self, shape):
        self.kernel = self.add_weight((shape[-1], 20))
        self.recurrent_kernel = self.add_weight((5, 20))
        self.bias = self.add_weight((20,))

    def call(self, x, states):
        h, c = states
        i, f, g, o = ops.split(x @ self.kernel + h @ self.recurrent_kernel + self.bias, 4, axis=-1)
        c = ops.sigmoid(f) * c + ops.sigmoid(i) * ops.tanh(g)
        h = ops.sigmoid(o) * ops.tanh(c)
        return h, [h, c]


def train_recurrent(layer):
    model = recurrent(layer)
    model.compile("adam", "mse")
    return steady(lambda: model.fit(SEQUENCES, TARGETS, shuffle=False, verbose=0), model)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.RNN(layers.LSTMCell(5)),
        lambda: layers.RNN(OwnLstmCell()),
        lambda: layers.LSTM(5, unroll=True),
        lambda: layers.LSTM(5, use_cudnn=True),
        lambda: layers.LSTM(5, use_cudnn=False),
    ],
    ids=["cell", "own_cell", "unrolled", "use_cudnn", "no_cudnn"],
)
def test_every_way_to_write_an_lstm_is_the_same(make):
    weights, work = train_recurrent(make())
    expected_weights, expected_work = train_recurrent(layers.LSTM(5))
    assert_close(weights, expected_weights)
    assert work == expected_work


def train_weighted(sample_weight=None, validation_weight=None):
    model = regressor(weighted_metrics=["mae"])
    options = {"sample_weight": sample_weight, "validation_data": (X, Y, validation_weight)}
    return steady(lambda: model.fit(X, Y, 8, shuffle=False, verbose=0, **options), model)


@pytest.mark.parametrize("form", [np.float64, np.ndarray.tolist, pd.Series])
def test_the_form_of_the_weights_does_not_matter(form):
    weights, work = train_weighted(form(uniform(44)), form(uniform(44)))
    expected_weights, expected_work = train_weighted(uniform(44), uniform(44))
    assert_close(weights, expected_weights)
    assert work == expected_work


def test_weights_add_no_programs_and_no_products():
    weights, work = train_weighted(np.ones(44), np.ones(44))
    expected_weights, expected_work = train_weighted()
    assert_close(weights, expected_weights)
    for counter in ("programs_run", "product_flops"):
        assert work[counter] == expected_work[counter]


def train_transformer(dropout):
    """Gives the weights, the work and the program, without the labels of its steps."""
    keras.backend.clear_session()  # Layers are numbered from 0 again.
    tokens = keras.Input((6,), dtype="int32")
    h = dropout(layers.Embedding(9, 8)(tokens))
    attend, norm, dense = (
        layers.MultiHeadAttention(2, 4),
        layers.LayerNormalization(),
        layers.Dense(8, "gelu"),
    )
    for _ in range(2):
        h = norm(h + dropout(attend(h, h)))
        h = h + dropout(dense(h))
    model = with_fixed_weights(keras.Model(tokens, layers.Dense(9, "softmax")(h)))
    model.compile("adam", "sparse_categorical_crossentropy")
    step, ids = model.make_train_function(), integers(9, 4, 6)
    weights, work = steady(lambda: step((ids, ids)), model)
    step((ids, ids))
    return weights, work, re.sub(r" *#.*", "", steppe.config.last_program())


def test_dropout_at_rate_0_is_the_same_program_as_none():
    weights, work, program = train_transformer(layers.Dropout(0.0))
    expected_weights, expected_work, expected_program = train_transformer(lambda h: h)
    np.testing.assert_equal(weights, expected_weights)
    assert work == expected_work
    assert "product" in program
    assert program == expected_program


class SameShape(layers.Layer):
    def compute_output_shape(self, shape):
        return shape


class Penalised(SameShape):
    def call(self, x):
        self.add_loss(ops.sum(ops.square(x)))
        return x


class Masked(SameShape):
    def call(self, x, mask=None):
        return x * ops.cast(mask, x.dtype)[:, None]


class Reading(SameShape):
    def call(self, x):
        return x * float(ops.max(x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.Dense(4, "softmax"),
        lambda: layers.Dropout(0.5, seed=1),
        layers.BatchNormalization,
        lambda: keras.Sequential([layers.Dense(4), layers.Reshape((2, 2)), layers.GRU(2)]),
        lambda: keras.Sequential([layers.Dense(4), Penalised()]),
        Masked,
        Reading,
    ],
    ids=["dense", "dropout", "statistics", "recurrent", "own_loss", "mask", "untraceable"],
)
def test_time_distributed_trains_as_keras_s_loop_over_steps_does(make, monkeypatch):
    def trained():
        stack = [layers.Masking(), layers.Dense(3), layers.TimeDistributed(make()), layers.Dense(1)]
        model = with_fixed_weights(keras.Sequential([keras.Input((6, 3)), *stack]))
        model.compile("sgd", "mse")
        x = SEQUENCES * (uniform(8, 6, 1) > 0.3)
        history = model.fit(x, normal(8, 6, 1), epochs=2, shuffle=False, verbose=0).history
        return model.get_weights(), history

    found = trained()
    monkeypatch.setattr(layers.TimeDistributed, "call", layers.TimeDistributed.call.__wrapped__)
    assert_close(found, trained())


def test_many_metrics_start_afresh_in_each_batch():
    x = keras.Input((3,))
    model = keras.Model(x, [layers.Dense(1)(x) for _ in range(8)])
    model.compile("sgd", ["mse"] * 8, metrics=["mae"] * 8)
    for size in range(1, 9):
        batch = size * normal(4, 3), [normal(4, 1)] * 8
        found = model.test_on_batch(*batch, return_dict=True)
        assert found == pytest.approx(model.evaluate(*batch, verbose=0, return_dict=True))
    work = work_of(lambda: model.test_on_batch(*batch))
    assert (work["traces"], work["programs_run"]) == (0, 2)
