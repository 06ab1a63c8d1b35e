"""JPEG files, Keras's layers in `map`, and a new head on a frozen network."""

import os

import numpy as np
import tensorflow as tf
from PIL import Image

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            inputs = 9 if "conv_dw" in weight.path else np.prod(weight.shape[:-1])
            weight.assign(rng.normal(0, (2 / inputs) ** 0.5, weight.shape))


def picture(kind, size):
    """Stripes in a direction for each kind, under noise."""
    y, x = np.mgrid[:size, :size]
    wave = np.sin([x, y, (x + y) / 1.4][kind] / 1.5 + rng.uniform(0, 6))[..., None]
    return np.uint8(np.clip(128 + 30 * wave + rng.normal(0, 40, (size, size, 3)), 0, 255))


for kind in range(2):
    os.makedirs(f"photos/{kind}")
    for i in range(160):
        Image.fromarray(picture(kind, 80)).save(f"photos/{kind}/{i}.jpg")
photos = tf.keras.utils.image_dataset_from_directory(
    "photos", label_mode="binary", shuffle=False, image_size=(72, 72), batch_size=None
)
photos = tf.data.Dataset.zip(photos.take(160), photos.skip(160))
photos = photos.flat_map(
    lambda a, b: tf.data.Dataset.from_tensors(a).concatenate(tf.data.Dataset.from_tensors(b))
).batch(32)

prepare = tf.keras.Sequential([tf.keras.layers.CenterCrop(64, 64), tf.keras.layers.Rescaling(1.0)])
scale = tf.keras.applications.mobilenet.preprocess_input
data = photos.map(lambda x, y: (scale(prepare(x)), y)).prefetch(tf.data.AUTOTUNE)

base = tf.keras.applications.MobileNet((64, 64, 3), alpha=0.5, include_top=False, weights=None)
start_alike(base)
base.trainable = False
inputs = tf.keras.Input((64, 64, 3))
features = tf.keras.layers.GlobalAveragePooling2D()(base(inputs, training=False))
head = tf.keras.layers.Dense(1, kernel_initializer="zeros")
model = tf.keras.Model(inputs, head(tf.keras.layers.LayerNormalization()(features)))
model.compile(tf.keras.optimizers.Adam(1e-3), tf.keras.losses.BinaryCrossentropy(from_logits=True))
print("loss =", *model.fit(data, epochs=6, verbose=2).history["loss"])
