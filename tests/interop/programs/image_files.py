"""By hand: file names, labels from paths, decoding, and `tf.image`'s augmentations."""

import os

import numpy as np
import tensorflow as tf
from PIL import Image

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


def picture(kind, size):
    """Stripes in a direction for each kind, under noise."""
    y, x = np.mgrid[:size, :size]
    wave = np.sin([x, y, (x + y) / 1.4][kind] / 1.5 + rng.uniform(0, 6))[..., None]
    return np.uint8(np.clip(128 + 30 * wave + rng.normal(0, 40, (size, size, 3)), 0, 255))


class_names = np.array(["across", "down", "slanting"])
for i in range(600):
    os.makedirs(f"photos/{i:03d}/{class_names[i % 3]}")
    image = Image.fromarray(picture(i % 3, 44 + 4 * (i % 4)))
    image.save(f"photos/{i:03d}/{class_names[i % 3]}/a.png", compress_level=1)


def load(path):
    label = tf.argmax(tf.strings.split(path, os.path.sep)[-2] == class_names)
    image = tf.io.decode_png(tf.io.read_file(path), channels=3)
    return tf.image.resize(tf.image.convert_image_dtype(image, tf.float32), [40, 40]), label


def augment(image, label):
    image = tf.image.random_crop(tf.image.resize_with_crop_or_pad(image, 44, 44), [40, 40, 3])
    image = tf.image.random_contrast(tf.image.random_brightness(image, 0.1), 0.8, 1.2)
    if tf.random.uniform(()) > 0.5:
        image = tf.image.random_saturation(image, 0.5, 1.5)
    return tf.clip_by_value(image, 0.0, 1.0), label


files = tf.data.Dataset.list_files("photos/*/*/*.png", shuffle=False)
print("files =", tf.data.experimental.cardinality(files).numpy())
images = files.map(load, num_parallel_calls=tf.data.AUTOTUNE)
model = tf.keras.Sequential(
    [
        tf.keras.Input(images.element_spec[0].shape),
        tf.keras.layers.Rescaling(4, offset=-2),
        tf.keras.layers.Conv2D(32, 3, activation="elu"),
        tf.keras.layers.Conv2D(32, 3, strides=2, activation="elu"),
        tf.keras.layers.GlobalAveragePooling2D(),
        tf.keras.layers.Dense(3, "softmax"),
    ]
)
start_alike(model)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
print("loss =", *model.fit(images.batch(24).prefetch(2), epochs=2, verbose=2).history["loss"])
augmented = images.shuffle(200).map(augment, tf.data.AUTOTUNE).batch(24).prefetch(2)
model.fit(augmented, epochs=4, verbose=2)
print("accuracy ~", model.evaluate(images.batch(24), verbose=0)[1])
