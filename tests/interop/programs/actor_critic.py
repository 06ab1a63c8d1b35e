"""Actor-critic on a pole, with Python's loops on tensors and an environment in NumPy."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


class Pole:
    def reset(self):
        self.state = rng.uniform(-0.05, 0.05, 2)
        return self.state.astype("float32")

    def step(self, action):
        speed = self.state[1] + 0.05 * (9 * np.sin(self.state[0]) + (3.0 if action else -3.0))
        self.state = np.array([self.state[0] + 0.05 * speed, speed])
        return self.state.astype("float32"), np.int32(1), np.int32(abs(self.state[0]) > 0.4)


class ActorCritic(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.common = tf.keras.layers.Dense(64, activation="tanh")
        self.actor, self.critic = tf.keras.layers.Dense(2), tf.keras.layers.Dense(1)

    def call(self, inputs):
        x = self.common(inputs)
        return self.actor(x), self.critic(x)


pole, model, optimizer = Pole(), ActorCritic(), tf.keras.optimizers.Adam(3e-3)
model(tf.zeros((1, 2)))
start_alike(model)
huber = tf.keras.losses.Huber(reduction="sum")


@tf.numpy_function(Tout=[tf.float32, tf.int32, tf.int32])
def environment_step(action):
    return pole.step(action)


def run_episode(state, draws):
    chances = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    values = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
    rewards = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
    shape = state.shape
    for t in tf.range(tf.shape(draws)[0]):
        logits, value = model(tf.expand_dims(state, 0))
        policy = tf.nn.softmax(logits)
        action = tf.cast(draws[t] > policy[0, 0], tf.int32)
        values = values.write(t, tf.squeeze(value))
        chances = chances.write(t, policy[0, action])
        state, reward, done = environment_step(action)
        state.set_shape(shape)
        rewards = rewards.write(t, reward)
        if tf.cast(done, tf.bool):
            break
    return chances.stack(), values.stack(), rewards.stack()


def discounted(rewards, gamma):
    count = tf.shape(rewards)[0]
    returns = tf.TensorArray(tf.float32, size=count)
    rewards, total = tf.cast(rewards[::-1], tf.float32), tf.constant(0.0)
    for i in tf.range(count):
        total = rewards[i] + gamma * total
        total.set_shape(())
        returns = returns.write(i, total)
    returns = returns.stack()[::-1]
    return (returns - tf.math.reduce_mean(returns)) / (tf.math.reduce_std(returns) + 1e-7)


@tf.function
def train_step(state, draws):
    with tf.GradientTape() as tape:
        chances, values, rewards = run_episode(state, draws)
        returns = discounted(rewards, 0.99)
        chances, values, returns = (tf.expand_dims(x, 1) for x in (chances, values, returns))
        loss = huber(values, returns) - tf.reduce_sum(tf.math.log(chances) * (returns - values))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    return tf.math.reduce_sum(rewards)


rewards = [
    int(train_step(tf.constant(pole.reset()), tf.constant(rng.uniform(size=50), tf.float32)))
    for _ in range(100)
]
print("first rewards =", *rewards[:10])
print("mean reward ~", np.mean(rewards))
