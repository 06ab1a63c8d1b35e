"""A perceptron and Adam from `tf.Module` and `tf.Variable` alone, without Keras."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def blobs(count, size):
    """Images of one bright spot, and the quarter that it lies in."""
    centres = rng.uniform(0.2, 0.8, (count, 2, 1, 1))
    distances = ((np.mgrid[:size, :size] / size - centres) ** 2).sum(1)
    quarters = (centres[:, :, 0, 0] > 0.5) @ [2, 1]
    return np.exp(-40 * distances)[..., None].astype("float32"), quarters


class Dense(tf.Module):
    def __init__(self, width, activation=tf.identity, name=None):
        super().__init__(name=name)
        self.width, self.activation, self.built = width, activation, False

    @tf.Module.with_name_scope
    def __call__(self, x):
        if not self.built:
            limit = np.sqrt(6 / (x.shape[1] + self.width))
            first = rng.uniform(-limit, limit, (x.shape[1], self.width))
            self.w = tf.Variable(first, dtype=tf.float32, name="w")
            self.b = tf.Variable(tf.zeros([self.width]), name="b")
            self.built = True
        return self.activation(tf.add(tf.matmul(x, self.w), self.b))


class Perceptron(tf.Module):
    def __init__(self, layers):
        self.layers = layers

    @tf.function
    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


class Adam(tf.Module):
    def __init__(self, variables, rate=1e-3):
        self.rate, self.t = rate, tf.Variable(1.0)
        self.means = [tf.Variable(tf.zeros(v.shape)) for v in variables]
        self.squares = [tf.Variable(tf.zeros_like(v)) for v in variables]

    def apply_gradients(self, gradients, variables):
        for i, (gradient, variable) in enumerate(zip(gradients, variables, strict=True)):
            self.means[i].assign(0.9 * self.means[i] + 0.1 * gradient)
            self.squares[i].assign(0.999 * self.squares[i] + 0.001 * tf.square(gradient))
            mean, square = self.means[i] / (1 - 0.9**self.t), self.squares[i] / (1 - 0.999**self.t)
            variable.assign_sub(self.rate * mean / (tf.sqrt(square) + 1e-7))
        self.t.assign_add(1.0)


images, labels = blobs(6400, 16)
dataset = tf.data.Dataset.from_tensor_slices((images, labels)).batch(64)
dataset = dataset.map(lambda x, y: (tf.reshape(x, [-1, 256]), y))
model = Perceptron([Dense(200, tf.nn.tanh), Dense(100, tf.nn.softplus), Dense(4)])
model(tf.zeros((1, 256)))
optimizer = Adam(model.variables, 1e-4)
for epoch in range(4):
    losses, accuracies = [], []
    for x, y in dataset:
        with tf.GradientTape() as tape:
            logits = model(x)
            loss = tf.reduce_mean(
                tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits)
            )
        optimizer.apply_gradients(tape.gradient(loss, model.variables), model.variables)
        losses.append(loss)
        accuracies.append(
            tf.reduce_mean(tf.cast(tf.equal(y, tf.argmax(logits, axis=1)), tf.float32))
        )
    print(f"epoch {epoch} =", tf.reduce_mean(losses).numpy(), tf.reduce_mean(accuracies).numpy())

path = tf.train.Checkpoint(model=model).write("perceptron")
copy = Perceptron([Dense(200, tf.nn.tanh), Dense(100, tf.nn.softplus), Dense(4)])
tf.train.Checkpoint(model=copy).read(path)
print("restored =", *copy(x)[0].numpy())
print("parts =", len(model.submodules), len(model.trainable_variables))
