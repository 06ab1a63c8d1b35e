"""Writes TFRecords of encoded images, and trains on them through `interleave` and parsing."""

import numpy as np
import tensorflow as tf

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


def example(image, label):
    encoded = tf.io.encode_png(tf.constant(image), compression=1).numpy()
    features = {
        "image": tf.train.Feature(bytes_list=tf.train.BytesList(value=[encoded])),
        "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
    }
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


for shard in range(4):
    with tf.io.TFRecordWriter(f"train-{shard}.tfrec") as writer:
        for label in rng.integers(3, size=300):
            writer.write(example(picture(label, 32), label))

description = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64, default_value=0),
}


def parse(record):
    parsed = tf.io.parse_single_example(record, description)
    image = tf.reshape(tf.io.decode_png(parsed["image"], 3), [32, 32, 3])
    return tf.image.per_image_standardization(image), tf.one_hot(parsed["label"], 3)


names = sorted(tf.io.gfile.glob("train-*.tfrec"))
first = tf.train.Example.FromString(next(iter(tf.data.TFRecordDataset(names))).numpy())
print("first label =", first.features.feature["label"].int64_list.value[0])
options = tf.data.Options()
options.deterministic = True
data = (
    tf.data.Dataset.from_tensor_slices(names)
    .interleave(tf.data.TFRecordDataset, cycle_length=4)
    .with_options(options)
    .map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    .batch(40)
    .prefetch(tf.data.AUTOTUNE)
)
model = tf.keras.Sequential(
    [
        tf.keras.Input((32, 32, 3)),
        tf.keras.layers.Conv2D(32, 3, activation="elu"),
        tf.keras.layers.AveragePooling2D(2),
        tf.keras.layers.Conv2D(64, 3, activation="elu"),
        tf.keras.layers.GlobalAveragePooling2D(),
        tf.keras.layers.Dense(3, "softmax"),
    ]
)
start_alike(model)
model.compile("adam", "categorical_crossentropy")
history = model.fit(data.repeat(), steps_per_epoch=30, epochs=6, verbose=2).history
print("loss =", *history["loss"])
