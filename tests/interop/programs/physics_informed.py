"""A network that solves Burgers's equation, from second derivatives of nested tapes."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


tf.keras.backend.set_floatx("float64")
model = tf.keras.Sequential(
    [
        tf.keras.Input((2,)),
        tf.keras.layers.Lambda(lambda points: points * [2.0, 1.0] - [1.0, 0.0]),
        *(tf.keras.layers.Dense(20, tf.keras.activations.get("tanh")) for _ in range(4)),
        tf.keras.layers.Dense(1),
    ]
)
start_alike(model)
inside = tf.constant(rng.uniform([0, -1], [1, 1], (2000, 2)))
start = rng.uniform([0, -1], [0, 1], (50, 2))
sides = np.stack([rng.uniform(size=50), rng.choice([-1, 1], 50)], 1)
border = tf.concat([start, sides], axis=0)
known = tf.concat([-tf.sin(np.pi * start[:, 1:]), tf.zeros((50, 1), tf.float64)], axis=0)


def residual(points):
    with tf.GradientTape(persistent=True) as tape:
        t, x = points[:, 0:1], points[:, 1:2]
        tape.watch(t)
        tape.watch(x)
        u = model(tf.stack([t[:, 0], x[:, 0]], axis=1))
        u_x = tape.gradient(u, x)
    return tape.gradient(u, t) + u * u_x - 0.01 / np.pi * tape.gradient(u_x, x)


schedule = tf.keras.optimizers.schedules.PiecewiseConstantDecay([200], [2e-3, 1e-3])
optimizer = tf.keras.optimizers.Adam(schedule)
optimizer.build(model.trainable_variables)


@tf.function
def train(steps):
    loss = tf.constant(0.0, tf.float64)
    for _ in tf.range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(residual(inside)))
            loss += tf.reduce_mean(tf.square(known - model(border)))
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    return loss


print("loss =", *(train(tf.constant(100)).numpy() for _ in range(4)))
