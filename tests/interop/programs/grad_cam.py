"""Explains a trained classifier with Grad-CAM and with integrated gradients."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


def blobs(count, size):
    """Images of one bright spot, and the quarter that it lies in."""
    centres = rng.uniform(0.2, 0.8, (count, 2, 1, 1))
    distances = ((np.mgrid[:size, :size] / size - centres) ** 2).sum(1)
    quarters = (centres[:, :, 0, 0] > 0.5) @ [2, 1]
    return np.exp(-40 * distances)[..., None].astype("float32"), quarters


images, labels = blobs(3000, 24)
inputs = tf.keras.Input((24, 24, 1))
x = tf.keras.layers.Conv2D(16, 3, activation="gelu")(inputs)
x = tf.keras.layers.AveragePooling2D(2)(x)
x = tf.keras.layers.Conv2D(32, 3, activation="gelu", name="last_conv")(x)
model = tf.keras.Model(inputs, tf.keras.layers.Dense(4)(tf.keras.layers.Flatten()(x)))
start_alike(model)
model.compile("sgd", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
print("loss =", *model.fit(images, labels, epochs=3, shuffle=False, verbose=0).history["loss"])

exposed = tf.keras.Model(model.input, [model.get_layer("last_conv").output, model.output])


def heat_map(image):
    with tf.GradientTape() as tape:
        features, logits = exposed(image[np.newaxis])
        score = logits[:, tf.argmax(logits[0])]
    pooled = tf.reduce_mean(tape.gradient(score, features), axis=(0, 1, 2))
    heat = tf.abs(tf.squeeze(features[0] @ pooled[..., tf.newaxis]))
    return (tf.maximum(heat, 0) / tf.math.reduce_max(heat)).numpy()


@tf.function
def integrated_gradients(image, target, steps):
    alphas = tf.linspace(0.0, 1.0, steps + 1)
    total = tf.zeros_like(image)
    for start in tf.range(0, steps, 8):
        path = alphas[start : start + 8, tf.newaxis, tf.newaxis, tf.newaxis] * image
        with tf.GradientTape() as tape:
            tape.watch(path)
            chances = tf.nn.softmax(model(path), axis=-1)[:, target]
        total += tf.reduce_sum(tape.gradient(chances, path), axis=0)
    return image * total / steps


print("mean heat =", np.mean([heat_map(image) for image in images[:100]]))
shares = [
    integrated_gradients(tf.constant(images[i]), tf.constant(labels[i]), 96) for i in range(30)
]
print("attributions =", *tf.reduce_sum(shares, axis=[1, 2, 3]).numpy()[:5])
