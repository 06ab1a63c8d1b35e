"""Images in folders, split in two, with random augmentation layers inside the model."""

import pathlib

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow.keras import layers
from tensorflow.keras.models import Sequential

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


top = pathlib.Path("photos")
for kind, name in enumerate(["across", "down"]):
    (top / name).mkdir(parents=True)
    for i in range(400):
        Image.fromarray(picture(kind, 56)).save(top / name / f"{i}.png", compress_level=1)

train, held_out = tf.keras.utils.image_dataset_from_directory(
    top, validation_split=0.2, subset="both", seed=123, image_size=(48, 48), batch_size=32
)
print(train.class_names)
print("brightness =", np.concatenate([x.numpy() for x, _ in held_out]).mean())
train = train.cache().shuffle(100).prefetch(buffer_size=tf.data.AUTOTUNE)

augment = Sequential(
    [layers.RandomFlip("horizontal"), layers.RandomRotation(0.03), layers.RandomZoom(0.1)]
)
model = Sequential(
    [
        tf.keras.Input((48, 48, 3)),
        augment,
        layers.Rescaling(1 / 64, offset=-2),
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(32, 3, padding="same", activation="relu"),
        layers.GlobalAveragePooling2D(),
        layers.Dropout(0.1),
        layers.Dense(2),
    ]
)
start_alike(model)
model.compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
print("first loss =", model.evaluate(held_out, verbose=0)[0])
history = model.fit(train, validation_data=held_out.cache(), epochs=6, verbose=2).history
print("accuracy ~", history["val_accuracy"][-1])
