"""A model of characters: lookups both ways, ragged tensors, and generating a step at a time."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


text = " ".join(rng.choice(["the", "wind", "crosses", "naïve", "grass", "slowly."], 9000))
ids_from_chars = tf.keras.layers.StringLookup(vocabulary=sorted(set(text)), mask_token=None)
chars_from_ids = tf.keras.layers.StringLookup(
    vocabulary=ids_from_chars.get_vocabulary(), invert=True, mask_token=None
)
all_ids = ids_from_chars(tf.strings.unicode_split(text, "UTF-8"))
dataset = (
    tf.data.Dataset.from_tensor_slices(all_ids)
    .batch(51, drop_remainder=True)
    .map(lambda sequence: (sequence[:-1], sequence[1:]))
    .batch(32, drop_remainder=True)
    .prefetch(tf.data.experimental.AUTOTUNE)
)


class Writer(tf.keras.Model):
    def __init__(self, size):
        super().__init__()
        self.embedding = tf.keras.layers.Embedding(size, 32)
        self.gru = tf.keras.layers.GRU(128, return_sequences=True, return_state=True)
        self.dense = tf.keras.layers.Dense(size)

    def call(self, ids, state=None, return_state=False):
        x, state = self.gru(self.embedding(ids), initial_state=state)
        return (self.dense(x), state) if return_state else self.dense(x)


model = Writer(ids_from_chars.vocabulary_size())
for inputs, _ in dataset.take(1):
    print(model(inputs).shape)
start_alike(model)
model.compile(
    tf.keras.optimizers.SGD(0.1, momentum=0.9),
    tf.losses.SparseCategoricalCrossentropy(from_logits=True),
)
print("loss =", *model.fit(dataset, epochs=5, verbose=2).history["loss"])

written, state = [tf.constant(["the wi"])], None
for _ in range(20):
    ids = ids_from_chars(tf.strings.unicode_split(written[-1], "UTF-8")).to_tensor()
    logits, state = model(ids, state=state, return_state=True)
    written.append(chars_from_ids(tf.argmax(logits[:, -1], -1)))
print("written =", *tf.strings.join(written)[0].numpy()[:9])
