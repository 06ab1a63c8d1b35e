"""Passes over sources that each rank shuffles in its own way, and saves how often it met each row.

With the argument `foreign`, they are TensorFlow's and PyTorch's.
"""

import json
import random
import sys
from pathlib import Path

import keras
import numpy as np

from steppe import distributed

RANK, SIZE = distributed.rank(), distributed.size()
ROWS, BATCH, EPOCHS = 60, 12, 2
X = np.eye(ROWS, dtype="float32")
Y = np.zeros((ROWS, 1), "float32")
rng = np.random.default_rng(RANK)


class Counter(keras.Model):
    """Row i is 1 in column i, so a sum over the batches counts the rows."""

    def __init__(self):
        super().__init__()
        self.met = self.add_weight(shape=(ROWS,), initializer="zeros")
        self.compile("sgd", "mse")

    def call(self, x):
        return keras.ops.argmax(x, axis=1)

    def train_step(self, data):
        self.met.assign_add(keras.ops.sum(keras.ops.round(data[0]), axis=0))
        return {}

    test_step = train_step


class Reshuffled(keras.utils.PyDataset):
    def __init__(self, noise=0.0, **options):
        super().__init__(**options)
        self.noise = noise
        self.on_epoch_end()

    def __len__(self):
        return ROWS // BATCH

    def __getitem__(self, index):
        rows = self.order[index * BATCH : (index + 1) * BATCH]
        return X[rows] + self.noise * rng.random((BATCH, ROWS)), rows % 3

    def on_epoch_end(self):
        self.order = rng.permutation(ROWS)


def batches(parts=ROWS // BATCH, rows=ROWS):
    return ((X[at], Y[at]) for at in np.array_split(rng.permutation(rows), parts))


def fit(source, **options):
    return lambda model: model.fit(source, **{"epochs": EPOCHS, "verbose": 0} | options)


def fit_and_evaluate(make):
    return lambda model: (model.fit(make(), verbose=0), model.evaluate(make(), verbose=0))


def by_batch(model):
    for run in (model.train_on_batch, model.test_on_batch):
        for batch in batches():
            run(*batch)


def own_cases():
    import steppe.tf as tf

    endless = (batch for _ in range(10**9) for batch in batches())
    return {
        "generator": fit_and_evaluate(batches),
        "more batches on other ranks": fit_and_evaluate(lambda: batches(4 + RANK)),
        "fewer batches on other ranks": fit_and_evaluate(lambda: batches(6 - RANK)),
        "endless generator": fit(endless, steps_per_epoch=ROWS // BATCH),
        "on_epoch_end": fit(Reshuffled()),
        "workers": fit(Reshuffled(workers=2)),
        "augmented": fit(Reshuffled(noise=0.1)),
        "validation": fit(Reshuffled(), epochs=1, validation_data=Reshuffled()),
        "steppe.tf": fit(tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(ROWS).batch(16)),
        "arrays": fit(X[rng.permutation(ROWS)], y=Y, batch_size=16),
        "one batch at a time": by_batch,
        "refused: generator of a shard": fit(batches(3, np.arange(RANK, ROWS, SIZE))),
        "refused: arrays of a shard": fit(X[RANK::SIZE], y=Y[RANK::SIZE], batch_size=4),
    }


def foreign_cases():
    import tensorflow as tf
    import torch

    torch.manual_seed(RANK)
    rows = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    loader = torch.utils.data.DataLoader(rows, 16, shuffle=True)
    shard = torch.utils.data.DistributedSampler(rows, SIZE, RANK)
    data = tf.data.Dataset.from_tensor_slices((X, Y))
    return {
        "tf.data": fit(data.shuffle(ROWS).batch(16)),
        "tf.data, seeded": fit_and_evaluate(lambda: data.shuffle(ROWS, seed=RANK).batch(16)),
        "DataLoader": fit(loader),
        "DataLoader, evaluated": fit_and_evaluate(lambda: loader),
        "refused: tf.data's shard": fit(data.shard(SIZE, RANK).batch(5)),
        "refused: DistributedSampler": fit(torch.utils.data.DataLoader(rows, 5, sampler=shard)),
    }


keras.distribution.set_distribution(keras.distribution.DataParallel())
results = {}
random.seed(RANK)
for name, train in (foreign_cases() if "foreign" in sys.argv else own_cases()).items():
    model = Counter()
    try:
        train(model)
        results[name] = sorted(set(model.met.numpy().tolist()))
    except ValueError as error:
        results[name] = str(error)
assert len(set(distributed.all_reduce(np.eye(SIZE)[RANK] * random.random()).numpy())) == SIZE
results["predict"] = sorted(Counter().predict(batches(), verbose=0).tolist())
Path(f"{RANK}.json").write_text(json.dumps(results))
