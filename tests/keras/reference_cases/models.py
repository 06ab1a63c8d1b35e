"""Whole models: the loss, its gradients, and the weights after 20 Adam steps."""

from functools import partial

import keras
import numpy as np
from keras import layers

from .common import integers, loss_and_gradients, normal, to_numpy, uniform, with_fixed_weights

BATCH, STEPS, LENGTH = 8, 20, 7
ROWS = BATCH * STEPS


def dense():
    stack = [keras.Input((9,)), layers.Dense(17, "relu"), layers.Dense(3, "softmax")]
    return keras.Sequential(stack), normal(ROWS, 9)


def recurrent(layer):
    stack = [keras.Input((LENGTH, 4)), layer(6, return_sequences=True), layer(5)]
    return keras.Sequential([*stack, layers.Dense(3, "softmax")]), normal(ROWS, LENGTH, 4)


def masked_bidirectional():
    ids = integers(4, ROWS, LENGTH)  # A quarter of the steps are holes.
    ids[0::BATCH, 4:], ids[1::BATCH, :3], ids[2::BATCH] = 0, 0, 0
    stack = [
        keras.Input((LENGTH,), dtype="int32"),
        layers.Embedding(4, 5, mask_zero=True),
        layers.Bidirectional(layers.LSTM(6, return_sequences=True)),
        layers.Bidirectional(layers.GRU(4)),
        layers.Dense(3, "softmax"),
    ]
    if keras.backend.backend() == "jax":  # There Keras 3.16.0 drops the mask, and counts padding.
        for layer in stack[2]._flatten_layers():
            layer.supports_masking = True
    return keras.Sequential(stack), ids


def train(make, weighted):
    model, x = make()
    y, weights = integers(3, ROWS), 2 * uniform(ROWS) if weighted else None
    with_fixed_weights(model).compile(
        keras.optimizers.Adam(0.01),
        "sparse_categorical_crossentropy",
        weighted_metrics=["accuracy"],
    )
    loss = keras.losses.SparseCategoricalCrossentropy()

    def first_batch():
        predictions = model(x[:BATCH], training=True)
        return loss(y[:BATCH], predictions, weights[:BATCH] if weighted else None), predictions

    start = loss_and_gradients(first_batch, model.trainable_variables)
    losses = []
    record = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda _, logs: losses.append(logs["loss"])
    )
    history = model.fit(
        x, y, BATCH, sample_weight=weights, shuffle=False, verbose=0, callbacks=[record]
    )
    return start, np.array(losses), history.history, model.get_weights()


def several_inputs_and_outputs():
    """Dictionaries, loss weights, regularisers, constraints, validation and a short last batch."""
    a, b = keras.Input((3,), name="a"), keras.Input((2,), name="b")
    hidden = layers.Dense(
        6,
        "tanh",
        use_bias=False,
        kernel_regularizer="l2",
        activity_regularizer="l1",
        kernel_constraint=keras.constraints.MaxNorm(0.5),
    )(layers.Concatenate()([a, b]))
    hidden = layers.BatchNormalization()(hidden)
    outputs = {
        "p": layers.Dense(1, "sigmoid", name="p")(hidden),
        "q": layers.Dense(2, name="q")(hidden),
    }
    model = with_fixed_weights(keras.Model({"a": a, "b": b}, outputs))
    model.compile(
        keras.optimizers.SGD(0.1),
        {"p": "binary_crossentropy", "q": "mse"},
        loss_weights={"p": 2.0, "q": 0.5},
        weighted_metrics={"p": ["accuracy"], "q": ["mae"]},
    )
    x = {"a": normal(28, 3), "b": normal(28, 2)}
    y = {"p": integers(2, 28, 1), "q": normal(28, 2, seed=1)}
    history = model.fit(
        x, y, 8, 2, sample_weight=uniform(28), validation_split=0.25, shuffle=False, verbose=0
    )
    return history.history, model.get_weights(), model.predict(x, 28, verbose=0)


def class_weights():
    model, x = dense()
    with_fixed_weights(model).compile("sgd", "categorical_crossentropy")
    y = np.eye(3)[integers(3, ROWS)]
    history = model.fit(x, y, BATCH, class_weight={0: 3.0, 2: 0.5}, shuffle=False, verbose=0)
    return history.history, model.get_weights()


def stateful():
    stack = [keras.Input((3, 2), batch_size=4), layers.GRU(3, stateful=True)]
    model = with_fixed_weights(keras.Sequential(stack))
    return to_numpy([model(x) for x in normal(3, 4, 3, 2)])


MODELS = {
    "dense": dense,
    "lstm": partial(recurrent, layers.LSTM),
    "gru": partial(recurrent, layers.GRU),
    "masked_bidirectional": masked_bidirectional,
}
CASES = {
    f"{name}{'_weighted' * weighted}": partial(train, make, weighted)
    for name, make in MODELS.items()
    for weighted in (False, True)
} | {case.__name__: case for case in (several_inputs_and_outputs, class_weights, stateful)}
