"""A loop that logs for TensorBoard, stops half-way, and resumes from its checkpoint."""

import os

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


images, labels = blobs(6400, 16)
dataset = tf.data.Dataset.from_tensor_slices((images, labels)).batch(32)


def train(until):
    model = tf.keras.Sequential(
        [
            tf.keras.Input((16, 16, 1)),
            tf.keras.layers.Flatten(),
            tf.keras.layers.Dense(128, activation="tanh"),
            tf.keras.layers.Dense(4),
        ]
    )
    start_alike(model)
    optimizer = tf.keras.optimizers.Adam(1e-4)
    optimizer.build(model.trainable_variables)
    checkpoint = tf.train.Checkpoint(epoch=tf.Variable(0), model=model, optimizer=optimizer)
    manager = tf.train.CheckpointManager(checkpoint, "checkpoints", max_to_keep=2)
    checkpoint.restore(manager.latest_checkpoint)
    writer = tf.summary.create_file_writer("logs/train")
    mean_loss = tf.keras.metrics.Mean()
    accuracy = tf.keras.metrics.SparseCategoricalAccuracy()

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        mean_loss(loss)
        accuracy(y, logits)
        count = tf.cast(optimizer.iterations, tf.int64)
        with writer.as_default():
            tf.summary.scalar("batch loss", loss, step=count)
            if count % 100 == 0:
                tf.summary.histogram("gradient", gradients[0], step=count)

    while int(checkpoint.epoch) < until:
        for x, y in dataset:
            step(x, y)
        epoch = int(checkpoint.epoch.assign_add(1))
        with writer.as_default():
            tf.summary.scalar("accuracy", accuracy.result(), step=epoch)
            tf.summary.image("inputs", x, step=epoch)
        print(f"epoch {epoch} =", mean_loss.result().numpy(), accuracy.result().numpy())
        mean_loss.reset_state()
        accuracy.reset_state()
        manager.save()
    writer.close()
    return manager


train(until=3)
print("kept =", *(path.rpartition("-")[2] for path in train(until=6).checkpoints))
print("event files =", len(os.listdir("logs/train")))
