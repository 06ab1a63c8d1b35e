"""Trains many kinds of model, and saves this rank's weights, logs and counts of each."""

import pickle

import keras
import numpy as np
from keras import layers, ops

import steppe
from steppe import distributed

RANK, SIZE = distributed.rank(), distributed.size()
# The last batch has one row, so it leaves every rank but the first empty.
ROWS, BATCH = 49, 12
rng = np.random.default_rng(0)
X = rng.standard_normal((ROWS, 6), dtype="float32")
LABELS = rng.integers(2, size=ROWS).astype("float32")
WEIGHTS = rng.uniform(0, 2, ROWS).astype("float32")
TOKENS = rng.integers(1, 500, (ROWS, 7)) * (np.arange(7) < rng.integers(1, 8, (ROWS, 1)))
CASES = {}


def case(train):
    CASES[train.__name__] = train


def momentum(**options):
    return keras.optimizers.SGD(0.05, momentum=0.9, **options)


def classifier(*hidden, optimizer=None, loss="binary_crossentropy"):
    model = keras.Sequential([*hidden, layers.Dense(1, "sigmoid")])
    metrics = ["accuracy", keras.metrics.AUC(name="auc"), keras.metrics.RootMeanSquaredError()]
    model.compile(optimizer or momentum(), loss, weighted_metrics=metrics)
    return model


def fit(model, x=X, y=LABELS, **options):
    options = {"batch_size": BATCH, "epochs": 2, "verbose": 0} | options
    return model, model.fit(x, y, **options).history


@case
def weighted():
    hidden = layers.Dense(16, "tanh", kernel_regularizer="l2", activity_regularizer="l1")
    model = classifier(hidden, optimizer=keras.optimizers.Adam(0.01, global_clipnorm=0.5))
    return fit(model, sample_weight=WEIGHTS, validation_data=(X[:14], LABELS[:14], WEIGHTS[:14]))


@case
def dropout_and_batch_norm():
    normalise = layers.BatchNormalization(synchronized=True, momentum=0.5)
    hidden = layers.Dense(8, use_bias=False), normalise, layers.Dropout(0.3)
    loss = keras.losses.BinaryCrossentropy(reduction="mean_with_sample_weight")
    return fit(classifier(*hidden, layers.GaussianNoise(0.1), loss=loss), sample_weight=WEIGHTS)


@case
def masked_lstm():
    recurrent = layers.LSTM(8, return_sequences=True, recurrent_dropout=0.2)
    model = classifier(layers.Embedding(500, 8, mask_zero=True), recurrent)
    return fit(model, TOKENS, (TOKENS % 2)[..., None].astype("float32"))


@case
def accumulated_rows():
    optimizer = keras.optimizers.SGD(0.5, gradient_accumulation_steps=2)
    hidden = layers.Embedding(5000, 4), layers.GlobalAveragePooling1D()
    model, logs = fit(classifier(*hidden, optimizer=optimizer), TOKENS[:48], LABELS[:48])
    model.train_on_batch(TOKENS[:BATCH], LABELS[:BATCH])
    assert int(optimizer._accumulated_gradients[0]._row_log.count.value()) == TOKENS[:BATCH].size
    return model, logs


@case
def convolution_and_attention():
    images = keras.Input((6, 6, 2))
    patches = layers.Reshape((4, 4))(layers.MaxPool2D()(layers.Conv2D(4, 3)(images)))
    mixed = layers.MultiHeadAttention(2, 4, dropout=0.1, use_bias=False)(patches, patches)
    body = keras.Model(images, layers.Flatten()(layers.LayerNormalization()(mixed)))
    return fit(classifier(body), np.random.default_rng(1).standard_normal((ROWS, 6, 6, 2)))


@case
def contrastive():
    def loss(_, y):
        return ops.logsumexp(y @ ops.transpose(y), axis=1) - ops.max(y, axis=0)[0]

    model = keras.Sequential([layers.Dense(4, "tanh")])
    model.compile(momentum(), loss)
    return fit(model)


@case
def loss_scaling():
    # One row, and so one rank, overflows until the scale has been halved a few times.
    weights = np.where(np.arange(ROWS) == 11, 1e9, 1).astype("float32")
    inner = keras.optimizers.SGD(0.05, clipnorm=1)
    optimizer = keras.optimizers.LossScaleOptimizer(inner, 2.0**106, dynamic_growth_steps=100)
    model, logs = fit(classifier(optimizer=optimizer), sample_weight=weights, shuffle=False)
    assert float(optimizer.dynamic_scale.value) < 2.0**106
    return model, logs | {"scale": [float(optimizer.dynamic_scale.value)]}


@case
def stopping():
    class StopOnOneRank(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = int(self.model.optimizer.iterations.value) == 7

    model, logs = fit(classifier(), epochs=4, callbacks=[StopOnOneRank()] * (RANK == SIZE - 1))
    assert int(model.optimizer.iterations.value) == 7
    patient = keras.callbacks.EarlyStopping("loss", min_delta=1, patience=2)
    return model, logs | {"epochs": [len(fit(model, epochs=9, callbacks=[patient])[1]["loss"])]}


@case
def streamed():
    def batches():
        for length in (3, 7, 5, 7):
            rows = np.random.permutation(ROWS)[: length + 3]  # noqa: NPY002
            yield TOKENS[rows, :length], LABELS[rows]

    model = classifier(layers.Embedding(500, 4), layers.GRU(4))
    logs = model.fit(batches(), verbose=0, shuffle=False).history
    return model, logs | {"one": model.train_on_batch(TOKENS[:5], LABELS[:5])}


@case
def own_data():
    # The last rank runs out first.
    sizes = {rank: [3 + rank, 2] + [4] * (rank < 1) for rank in range(4)}
    rows = [[np.arange(n) + 11 * rank + i for i, n in enumerate(sizes[rank])] for rank in range(4)]
    owned = np.array_split(np.arange(4), SIZE)[RANK]
    parts = [[rows[r][i] for r in owned if i < len(rows[r])] for i in range(3)]
    batches = ((X[at], LABELS[at]) for at in map(np.concatenate, filter(None, parts)))
    with keras.distribution.DataParallel(auto_shard_dataset=False).scope():
        model = classifier(layers.Dropout(0.2))
        return model, model.fit(batches, verbose=0, shuffle=False).history


keras.distribution.set_distribution(keras.distribution.DataParallel())
results = {}
for name, train in CASES.items():
    # Only the first rank's seed may matter.
    keras.utils.set_random_seed(RANK)
    model, logs = train()
    results[name] = {"weights": model.get_weights(), "logs": logs}

# What a step of a model that is worth sharing computes and sends.
model = classifier(layers.Embedding(100_000, 8, mask_zero=True), layers.LSTM(32))
tokens, labels = np.tile(TOKENS[:24], (2, 3)), LABELS[:48]
model.train_on_batch(tokens, labels)
before = steppe.config.counters().product_flops
model.train_on_batch(tokens, labels)
flops = steppe.config.counters().product_flops - before
results["step"] = {"flops": flops, "program": steppe.config.last_program()}
with open(f"{RANK}.pickle", "wb") as file:
    pickle.dump(results, file)
