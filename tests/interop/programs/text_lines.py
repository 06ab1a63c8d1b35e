"""Lines of several files, labelled in a loop, looked up in a table and padded in batches."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


names = ["first.txt", "second.txt", "third.txt"]
for author, name in enumerate(names):
    with open(name, "w") as file:
        for _ in range(800):
            print(*(f"w{n}" for n in rng.integers(9 * author, 90, rng.integers(4, 20))), file=file)

parts = []
for i, name in enumerate(names):
    parts.append(tf.data.TextLineDataset(name).map(lambda line: (line, tf.cast(i, tf.int64))))  # noqa: B023
lines = tf.data.Dataset.choose_from_datasets(parts, tf.data.Dataset.range(3).repeat(800))

keys = [f"w{n}" for n in range(80)]
values = tf.range(1, 81, dtype=tf.int64)
table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), 81)
print("ids =", *table.lookup(tf.constant(["w3", "other"])).numpy())

data = lines.map(lambda line, label: (table.lookup(tf.strings.split(line)), label)).padded_batch(48)
model = tf.keras.Sequential(
    [
        tf.keras.Input((None,), dtype="int64"),
        tf.keras.layers.Embedding(82, 48),
        tf.keras.layers.Conv1D(96, 3, activation="tanh"),
        tf.keras.layers.GlobalAveragePooling1D(),
        tf.keras.layers.Dense(3, "softmax"),
    ]
)
start_alike(model)
model.compile(tf.keras.optimizers.SGD(0.1, momentum=0.9), "sparse_categorical_crossentropy")
history = model.fit(data.skip(5), validation_data=data.take(5), epochs=8, verbose=2).history
print("loss =", *history["loss"], *history["val_loss"])
