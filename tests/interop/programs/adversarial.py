"""Training against projected gradient ascent, whose loop is inside the step."""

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


images, labels = blobs(3200, 16)
targets = tf.keras.utils.to_categorical(labels, 4).astype("float32")
model = tf.keras.Sequential(
    [
        tf.keras.Input((16, 16, 1)),
        tf.keras.layers.Conv2D(16, 3, 2, activation="softplus"),
        tf.keras.layers.Flatten(),
        tf.keras.layers.Dense(64, activation="tanh"),
        tf.keras.layers.Dense(4, activation="softmax"),
    ]
)
start_alike(model)
loss_object, optimizer = tf.keras.losses.CategoricalCrossentropy(), tf.keras.optimizers.SGD(0.02)


def slope(x, y):
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = loss_object(y, model(x))
    return tape.gradient(loss, x)


def attack(x, y, radius):
    shift, step = tf.zeros_like(x), tf.constant(0)
    while step < 10 and tf.reduce_max(tf.abs(shift)) <= radius:
        direction = tf.math.l2_normalize(slope(x + shift, y), axis=[1, 2, 3])
        shift = tf.clip_by_value(shift + radius * direction, -radius, radius)
        step += 1
    return tf.stop_gradient(tf.clip_by_value(x + shift, 0, 1))


@tf.function
def train_step(x, y, radius):
    if radius > 0:
        x = attack(x, y, radius)
    with tf.GradientTape() as tape:
        loss = loss_object(y, model(x, training=True))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    return loss


dataset = tf.data.Dataset.from_tensor_slices((images, targets)).batch(32)
for radius in (0.0, 0.02, 0.05, 0.05):
    print("loss =", np.mean([train_step(x, y, tf.constant(radius)) for x, y in dataset]))

x, y = tf.convert_to_tensor(images[:500]), targets[:500]
signs = tf.sign(slope(x, y))
print("attacked =", *(loss_object(y, model(x + size * signs)).numpy() for size in (0, 0.05, 0.1)))
