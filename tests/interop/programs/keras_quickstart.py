"""A dense classifier of small images, with `fit`, `evaluate`, a softmax head and a saved file."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


patterns = rng.uniform(0, 255, (10, 28, 28))
labels = rng.integers(10, size=14000)
images = np.uint8(np.clip(0.1 * patterns[labels] + rng.normal(110, 60, (14000, 28, 28)), 0, 255))
x_train, x_test = images[:12000] / 255.0, images[12000:] / 255.0
y_train, y_test = labels[:12000], labels[12000:]

model = tf.keras.models.Sequential(
    [
        tf.keras.Input((28, 28)),
        tf.keras.layers.Flatten(),
        tf.keras.layers.Dense(128, activation="tanh"),
        tf.keras.layers.Dense(10),
    ]
)
start_alike(model)
loss_fn = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
print("first loss =", loss_fn(y_train[:8], model(x_train[:8]).numpy()).numpy())

model.compile(optimizer=tf.keras.optimizers.Adam(1e-4), loss=loss_fn, metrics=["accuracy"])
history = model.fit(x_train, y_train, epochs=5, shuffle=False, verbose=2)
print("loss =", *history.history["loss"])
print("test =", *model.evaluate(x_test, y_test, verbose=2))

model.save("model.keras")
with_softmax = tf.keras.Sequential(
    [tf.keras.models.load_model("model.keras"), tf.keras.layers.Softmax()]
)
print("confidence =", *tf.reduce_max(with_softmax(x_test[:3]), axis=1).numpy())
