"""Graph attention over a list of edges, with segment ops and a `train_step` of its own."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


NODES, CLASSES = 2000, 5
classes = rng.integers(CLASSES, size=NODES)
features = (rng.normal(size=(CLASSES, 32))[classes] + rng.normal(0, 4, (NODES, 32))).astype(
    "float32"
)
pairs = rng.integers(NODES, size=(50000, 2))
edges = pairs[(classes[pairs[:, 0]] == classes[pairs[:, 1]]) | (rng.uniform(size=50000) < 0.05)]


class GraphAttention(tf.keras.layers.Layer):
    def __init__(self, units):
        super().__init__()
        self.units = units

    def build(self, shape):
        self.kernel = self.add_weight((shape[0][-1], self.units))
        self.scorer = self.add_weight((2 * self.units, 1))

    def call(self, inputs):
        states, edges = inputs
        count, targets = tf.shape(states)[0], edges[:, 0]
        projected = tf.matmul(states, self.kernel)
        ends = tf.reshape(tf.gather(projected, edges), (tf.shape(edges)[0], -1))
        scores = tf.squeeze(tf.nn.leaky_relu(tf.matmul(ends, self.scorer)), -1)
        highest = tf.stop_gradient(tf.math.unsorted_segment_max(scores, targets, count))
        weights = tf.exp(scores - tf.gather(highest, targets))
        weights /= tf.gather(tf.math.unsorted_segment_sum(weights, targets, count), targets)
        messages = tf.gather(projected, edges[:, 1])
        attended = tf.math.unsorted_segment_sum(messages * weights[:, tf.newaxis], targets, count)
        return tf.nn.elu(attended + tf.math.unsorted_segment_mean(messages, targets, count))


class Classifier(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.features, self.edges = tf.constant(features), tf.constant(edges)
        self.blocks = [GraphAttention(32) for _ in range(2)]
        self.head = tf.keras.layers.Dense(CLASSES)

    def call(self, nodes):
        x = self.features
        for block in self.blocks:
            x = block([x, self.edges]) + x
        return tf.gather(self.head(x), nodes)

    def train_step(self, batch):
        nodes, labels = batch
        with tf.GradientTape() as tape:
            logits = self(nodes)
            loss = self.compute_loss(y=labels, y_pred=logits)
        gradients = tape.gradient(loss, self.trainable_weights)
        self.optimizer.apply_gradients(zip(gradients, self.trainable_weights, strict=True))
        return self.compute_metrics(nodes, labels, logits) | {"last": loss}


model, nodes = Classifier(), np.arange(NODES)
model(nodes[:1])
start_alike(model)
loss = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(tf.keras.optimizers.SGD(3e-3, momentum=0.9), loss, metrics=["accuracy"])
history = model.fit(
    nodes[:1000], classes[:1000], batch_size=100, epochs=15, shuffle=False, verbose=0
)
print("loss =", *history.history["last"][::3])
print("test =", *model.evaluate(nodes[1000:], classes[1000:], batch_size=500, verbose=0))
