"""A recurrent classifier that takes raw sentences of any length, and is saved and loaded."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


labels = rng.integers(2, size=1600)
sentences = [
    " ".join(f"w{n}" for n in rng.integers(20 * label, 200, rng.integers(10, 40)))
    for label in labels
]
data = tf.data.Dataset.from_tensor_slices((sentences, labels)).batch(64)
train, test = data.skip(3).prefetch(tf.data.AUTOTUNE), data.take(3)

encoder = tf.keras.layers.TextVectorization(max_tokens=150)
encoder.adapt(train.map(lambda text, label: text))
model = tf.keras.Sequential(
    [
        tf.keras.Input((), dtype=tf.string),
        encoder,
        tf.keras.layers.Embedding(len(encoder.get_vocabulary()), 64, mask_zero=True),
        tf.keras.layers.Bidirectional(tf.keras.layers.LSTM(64)),
        tf.keras.layers.Dense(1),
    ]
)
start_alike(model)
model.compile(
    tf.keras.optimizers.SGD(0.1, momentum=0.9), tf.keras.losses.BinaryCrossentropy(from_logits=True)
)
history = model.fit(train, epochs=5, validation_data=test, verbose=2).history
print("loss =", *history["loss"], *history["val_loss"])

model.save("classifier.keras")
loaded = tf.keras.models.load_model("classifier.keras")
print("logits =", *loaded.predict(tf.constant(sentences[:3]), verbose=0)[:, 0])
print("called =", *loaded(tf.constant(sentences[:3])).numpy()[:, 0])
