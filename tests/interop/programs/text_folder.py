"""Reviews in folders: a standardizer of one's own, vectorizing in `map`, and a model of strings."""

import pathlib
import re
import string

import numpy as np
import tensorflow as tf
from tensorflow.keras import layers, losses

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


words = np.array([f"Word{i}" for i in range(400)])
for label, name in enumerate(["neg", "pos"]):
    folder = pathlib.Path("reviews", name)
    folder.mkdir(parents=True)
    for i in range(1000):
        chosen = words[np.minimum(rng.geometric(0.01, 60) + 8 * label, 399)]
        (folder / f"{i}.txt").write_text(" ".join(chosen[:30]) + "!<br />" + ", ".join(chosen[30:]))

raw = tf.keras.utils.text_dataset_from_directory("reviews", batch_size=None, shuffle=False)
print(raw.class_names)
raw = raw.window(1000).interleave(lambda *parts: tf.data.Dataset.zip(parts), 2).batch(32)


def standardize(text):
    plain = tf.strings.regex_replace(tf.strings.lower(text), "<br />", " ")
    return tf.strings.regex_replace(plain, f"[{re.escape(string.punctuation)}]", "")


vectorize = layers.TextVectorization(300, standardize, output_sequence_length=64)
vectorize.adapt(raw.map(lambda text, label: text))
texts, labels = next(iter(raw))
print("tokens =", *vectorize(tf.expand_dims(texts[0], -1)).numpy()[0, :8])

train = raw.map(lambda text, label: (vectorize(tf.expand_dims(text, -1)), label))
train = train.cache().prefetch(tf.data.AUTOTUNE)
model = tf.keras.Sequential(
    [
        tf.keras.Input((64,), dtype="int64"),
        layers.Embedding(300, 32),
        layers.Conv1D(64, 5, activation="tanh"),
        layers.GlobalAveragePooling1D(),
        layers.Dense(1),
    ]
)
start_alike(model)
model.compile(
    tf.keras.optimizers.SGD(0.1, momentum=0.9), losses.BinaryCrossentropy(from_logits=True)
)
print("loss =", *model.fit(train, epochs=10, verbose=2).history["loss"])

whole = tf.keras.Sequential([vectorize, model, layers.Activation("sigmoid")])
whole.compile("adam", losses.BinaryCrossentropy(), metrics=["accuracy"])
print("on strings =", *whole.evaluate(raw, verbose=2))
print("verdicts =", *whole.predict(tf.constant(["word1 word2", "Word30!"]), verbose=0)[:, 0])
