"""Skip-gram word vectors with a sampled loss, and their nearest neighbours."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


WORDS, TOPICS, WIDTH = 2000, 20, 64
frequency = 1 / np.arange(10, WORDS // TOPICS + 10)
ranks = rng.choice(WORDS // TOPICS, (100000, 2), p=frequency / frequency.sum())
pairs = ranks * TOPICS + rng.integers(TOPICS, size=(100000, 1))

generator = tf.random.Generator.from_seed(1)
vectors = tf.Variable(generator.normal([WORDS, WIDTH], stddev=0.1))
weights = tf.Variable(tf.random.truncated_normal([WORDS, WIDTH], stddev=WIDTH**-0.5))
biases = tf.Variable(tf.zeros([WORDS]))
variables, optimizer = [vectors, weights, biases], tf.optimizers.Adam(0.01)


@tf.function
def train_step(pairs):
    with tf.GradientTape() as tape:
        centres = tf.nn.embedding_lookup(vectors, pairs[:, 0])
        losses = tf.nn.sampled_softmax_loss(weights, biases, pairs[:, 1:], centres, 64, WORDS)
        loss = tf.reduce_mean(losses)
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
    return loss


dataset = tf.data.Dataset.from_tensor_slices(pairs).batch(250)
print("loss ~", *(np.mean([train_step(batch) for batch in dataset]) for _ in range(3)))

units, _ = tf.linalg.normalize(vectors, axis=1)
_, neighbours = tf.math.top_k(tf.matmul(units[:200], units, transpose_b=True), k=6)
same_topic = tf.equal(neighbours[:, 1:] % TOPICS, tf.range(200)[:, None] % TOPICS)
print("neighbours of the same topic ~", tf.reduce_mean(tf.cast(same_topic, tf.float32)).numpy())
_, _, counts = tf.unique_with_counts(pairs[:1000, 0] % TOPICS)
print("topics =", *tf.sort(counts).numpy()[-3:])
