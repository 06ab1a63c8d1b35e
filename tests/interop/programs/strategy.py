"""A loop of its own and then `fit`, both under a distribution strategy."""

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


try:
    strategy = tf.distribute.TPUStrategy(tf.distribute.cluster_resolver.TPUClusterResolver())
except ValueError:
    strategy = tf.distribute.MirroredStrategy()
BATCH = 64 * strategy.num_replicas_in_sync
images, labels = blobs(6400, 16)
dataset = tf.data.Dataset.from_tensor_slices((images, labels)).batch(BATCH)

with strategy.scope():
    model = tf.keras.Sequential(
        [
            tf.keras.Input((16, 16, 1)),
            tf.keras.layers.Conv2D(
                16, 3, activation="tanh", kernel_regularizer=tf.keras.regularizers.L2(1e-4)
            ),
            tf.keras.layers.AveragePooling2D(2),
            tf.keras.layers.Flatten(),
            tf.keras.layers.Dense(4),
        ]
    )
    start_alike(model)
    optimizer = tf.keras.optimizers.SGD(0.05)
    accuracy = tf.keras.metrics.SparseCategoricalAccuracy()
    loss_object = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction=None)


def replica_step(batch):
    x, y = batch
    with tf.GradientTape() as tape:
        logits = model(x, training=True)
        loss = tf.nn.compute_average_loss(loss_object(y, logits), global_batch_size=BATCH)
        loss += tf.nn.scale_regularization_loss(tf.add_n(model.losses))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    accuracy.update_state(y, logits)
    return loss


@tf.function
def train_epoch(batches):
    total, count = 0.0, 0
    for batch in batches:
        losses = strategy.run(replica_step, args=(batch,))
        total += strategy.reduce(tf.distribute.ReduceOp.SUM, losses, axis=None)
        count += 1
    return total / tf.cast(count, tf.float32)


batches = strategy.experimental_distribute_dataset(dataset)
print("loss =", *(train_epoch(batches).numpy() for _ in range(5)))
print("accuracy =", accuracy.result().numpy())

with strategy.scope():
    model.compile("sgd", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
board = tf.keras.callbacks.TensorBoard("logs")
print("loss of fit =", *model.fit(dataset, epochs=2, verbose=0, callbacks=[board]).history["loss"])
