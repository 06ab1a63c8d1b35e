"""Embeddings under every optimizer: a row that a batch leaves out must still move as on JAX."""

from functools import partial

import keras
from keras import layers, ops

from .common import integers, with_fixed_weights
from .optimizers import OPTIMIZERS

VOCABULARY, WIDTH = 12, 4


class TwoTables(keras.Model):
    """One table is only looked up, twice. The other also serves as the head's kernel."""

    def __init__(self):
        super().__init__()
        self.looked_up = layers.Embedding(VOCABULARY, WIDTH, name="looked_up")
        self.tied = layers.Embedding(VOCABULARY, WIDTH, name="tied")
        self.looked_up.build()
        self.tied.build()
        self.bias = self.add_weight((VOCABULARY,), name="bias")
        self.built = True

    def call(self, ids):
        h = self.looked_up(ids) * self.tied(ids) + self.looked_up(ids[:, :1])
        return ops.matmul(h, ops.transpose(self.tied.embeddings)) + self.bias


def train(make):
    # Each batch repeats some ids and lacks others, and the last two rows are never looked up.
    ids = integers(VOCABULARY - 2, 12, 3)
    ids[:, 2] = ids[:, 0]
    model = with_fixed_weights(TwoTables())
    model.compile(make(), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(ids, integers(VOCABULARY, 12, 3, seed=1), 2, shuffle=False, verbose=0)
    return model.get_weights()


CASES = {name: partial(train, make) for name, make in OPTIMIZERS.items()}
