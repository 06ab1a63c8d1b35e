"""A table of numbers and categories, with all of its preprocessing inside the model."""

import numpy as np
import pandas as pd
import tensorflow as tf
from tensorflow.keras import layers

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


rows = 6000
frame = pd.DataFrame(
    {
        "age": rng.integers(1, 12, rows),
        "fee": rng.gamma(2, 30, rows),
        "kind": rng.choice(["cat", "dog", "hare"], rows),
        "colour": rng.choice(["black", "white", "brown", "grey"], rows),
    }
)
odds = frame.fee / 60 - frame.age / 6 + (frame.kind == "dog")
frame["adopted"] = np.where(odds + rng.normal(size=rows) > 0.3, 1, 0)


def to_dataset(part):
    part = part.copy()
    labels = part.pop("adopted")
    columns = {name: column.to_numpy()[:, tf.newaxis] for name, column in part.items()}
    return tf.data.Dataset.from_tensor_slices((columns, labels)).batch(64).prefetch(2)


train, held_out = to_dataset(frame[:5000]), to_dataset(frame[5000:])
inputs, encoded = {}, []
for name, dtype in {"fee": "float32", "age": "int64", "kind": "string", "colour": "string"}.items():
    inputs[name] = tf.keras.Input((1,), name=name, dtype=dtype)
    column = train.map(lambda x, y: x[name])  # noqa: B023
    if dtype == "float32":
        normalize = layers.Normalization(axis=None)
        normalize.adapt(column)
        encoded.append(normalize(inputs[name]))
    else:
        index = layers.StringLookup() if dtype == "string" else layers.IntegerLookup(max_tokens=8)
        index.adapt(column)
        encoded.append(layers.CategoryEncoding(index.vocabulary_size())(index(inputs[name])))
hidden = layers.Dense(64, "tanh")(layers.concatenate(encoded))
model = tf.keras.Model(inputs, layers.Dense(1)(hidden))
start_alike(model)
model.compile("adam", tf.keras.losses.BinaryCrossentropy(from_logits=True))
history = model.fit(train, epochs=10, validation_data=held_out, verbose=2).history
print("loss =", *history["loss"], *history["val_loss"])

model.save("pets.keras")
sample = {"age": 3, "fee": 100.0, "kind": "dog", "colour": "pink"}
batch = {name: tf.convert_to_tensor([value]) for name, value in sample.items()}
logit = tf.keras.models.load_model("pets.keras").predict(batch, verbose=0)
print("probability =", float(tf.nn.sigmoid(logit[0, 0])))
