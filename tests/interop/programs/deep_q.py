"""Deep Q-learning in eager code, with a replay buffer and a target network."""

import collections

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


def network():
    layers = [tf.keras.layers.Dense(32, "elu"), tf.keras.layers.Dense(32, "elu")]
    return tf.keras.Sequential([tf.keras.Input((2,)), *layers, tf.keras.layers.Dense(4)])


MOVES = np.array([[0.1, 0], [-0.1, 0], [0, 0.1], [0, -0.1]], "float32")
model = network()
start_alike(model)
target = tf.keras.models.clone_model(model)
target.set_weights(model.get_weights())
optimizer, buffer, losses = tf.keras.optimizers.Nadam(1e-3), collections.deque(maxlen=2000), []


def training_step():
    picked = [buffer[i] for i in rng.integers(len(buffer), size=32)]
    states, actions, rewards, following = map(np.array, zip(*picked, strict=True))
    wanted = rewards + 0.9 * tf.reduce_max(target(following), axis=1)
    with tf.GradientTape() as tape:
        values = tf.reduce_sum(model(states) * tf.one_hot(actions, 4), axis=1)
        loss = tf.reduce_mean(tf.keras.losses.mse(wanted, values))
    gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, model.trainable_variables), 1.0)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    return loss


for episode in range(30):
    state = rng.uniform(-1, 1, 2).astype("float32")
    for _ in range(10):
        if rng.uniform() < max(1 - episode / 20, 0.1):
            action = int(rng.integers(4))
        else:
            action = int(tf.argmax(model(state[np.newaxis])[0]).numpy())
        buffer.append((state, action, -np.abs(state + MOVES[action]).sum(), state + MOVES[action]))
        state = buffer[-1][-1]
        losses.append(float(training_step()))
    if episode % 5 == 0:
        target.set_weights(model.get_weights())
print("first losses =", *losses[:50:10])
print("last loss ~", np.mean(losses[-100:]))
