"""A CSV file that is read in batches, and an imbalanced classifier with class weights."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


x = rng.normal(size=(20000, 12))
fraud = x[:, 0] * x[:, 1] + x[:, 2] + rng.normal(size=len(x)) > 2.8
header = ",".join([*(f"v{i}" for i in range(12)), "fraud"])
np.savetxt("cards.csv", np.c_[x, fraud], "%.4f", ",", header=header, comments="")

table = tf.data.experimental.make_csv_dataset(
    "cards.csv", 128, label_name="fraud", num_epochs=1, shuffle=False
)
data = table.map(lambda columns, y: (tf.stack(list(columns.values()), 1), y)).cache()
counts = data.reduce(0.0, lambda total, batch: total + tf.reduce_sum(batch[1]))
print("positives =", counts.numpy())

model = tf.keras.Sequential(
    [
        tf.keras.Input(data.element_spec[0].shape[1:]),
        tf.keras.layers.Dense(128, "tanh"),
        tf.keras.layers.Dense(128, "tanh"),
        tf.keras.layers.Dense(1, "sigmoid", bias_initializer=tf.keras.initializers.Constant(-3.0)),
    ]
)
start_alike(model)
model.compile("adam", "binary_crossentropy", metrics=[tf.keras.metrics.AUC(name="auc")])
history = model.fit(data, epochs=10, class_weight={0: 0.5, 1: 8.0}, verbose=2).history
print("loss =", *history["loss"], history["auc"][-1])
