"""ALBERT pre-training in float16, with dynamic loss scaling, in Keras 2's style.

A generator makes the sentences: runs of consecutive token ids, so that a masked one follows from
its neighbours. The sizes default to a small model. ALBERT-base has `length=512`, `width=768`,
`depth=12`, `heads=12` and `vocabulary=30_000`.
"""

import numpy as np

import steppe.tf as tf
from steppe.tf.keras import layers
from steppe.tf.keras.mixed_precision import experimental as mixed_precision

MASK_ID = 0


class Block(layers.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.mix = (layers.Dense(width) for _ in range(4))
        self.widen, self.narrow = layers.Dense(4 * width), layers.Dense(width)
        self.norms = [layers.LayerNormalization(epsilon=1e-5) for _ in range(2)]
        self.dropout = layers.Dropout(0.1)

    def split_heads(self, x):
        x = tf.reshape(x, (tf.shape(x)[0], -1, self.heads, x.shape.as_list()[-1] // self.heads))
        return tf.transpose(x, perm=[0, 2, 1, 3])

    def call(self, x, attention_bias, training=False):
        q, k, v = (self.split_heads(dense(x)) for dense in (self.query, self.key, self.value))
        scores = tf.matmul(q, k, transpose_b=True) / tf.sqrt(tf.cast(tf.shape(k)[-1], q.dtype))
        weights = self.dropout(tf.nn.softmax(scores + attention_bias, axis=-1), training=training)
        context = tf.reshape(tf.transpose(tf.matmul(weights, v), [0, 2, 1, 3]), tf.shape(x))
        x = self.norms[0](x + self.mix(context))
        return self.norms[1](x + self.narrow(tf.nn.gelu(self.widen(x))))


class Albert(tf.keras.Model):
    """One block, applied `depth` times, under a token head and a sentence-order head."""

    def __init__(self, vocabulary, length, width, depth, heads):
        super().__init__()
        self.depth = depth
        self.tokens = layers.Embedding(vocabulary, min(width, 128))
        self.positions = layers.Embedding(length, min(width, 128))
        self.norm, self.project = layers.LayerNormalization(epsilon=1e-5), layers.Dense(width)
        self.block = Block(width, heads)
        self.pool = layers.Dense(width, activation="tanh")
        self.token_head = layers.Dense(vocabulary, dtype=tf.float32)
        self.order_head = layers.Dense(2, dtype=tf.float32)

    def call(self, inputs, training=False):
        ids = inputs["input_ids"]
        x = self.project(self.norm(self.tokens(ids) + self.positions(tf.range(tf.shape(ids)[1]))))
        visible = tf.cast(inputs["attention_mask"], x.dtype)[:, tf.newaxis, tf.newaxis, :]
        for _ in range(self.depth):
            x = self.block(x, (1.0 - visible) * -1e4, training=training)
        return self.token_head(x), self.order_head(self.pool(x[:, 0]))


def sentences(vocabulary, length):
    rng = np.random.default_rng(0)
    while True:
        ids = 1 + (rng.integers(vocabulary) + np.arange(length)) % (vocabulary - 1)
        swapped = rng.integers(2)
        ids = np.roll(ids, swapped * length // 2)
        hidden = rng.random(length) < 0.15
        inputs = {"input_ids": np.where(hidden, MASK_ID, ids), "attention_mask": np.ones(length)}
        yield inputs, ids, swapped


def main(vocabulary=200, length=32, width=128, depth=4, heads=4, batch=32, steps=200):
    for gpu in tf.config.experimental.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.config.optimizer.set_jit(True)
    tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})
    mixed_precision.set_policy(mixed_precision.Policy("mixed_float16"))

    model = Albert(vocabulary, length, width, depth, heads)
    optimizer = mixed_precision.LossScaleOptimizer(tf.keras.optimizers.Adam(2e-3), "dynamic")
    dataset = tf.data.Dataset.from_generator(
        sentences,
        output_types=({"input_ids": tf.int32, "attention_mask": tf.int32}, tf.int64, tf.int64),
        args=(vocabulary, length),
    )
    dataset = dataset.batch(batch).prefetch(tf.data.experimental.AUTOTUNE)

    @tf.function
    def train_step(inputs, ids, swapped):
        with tf.GradientTape() as tape:
            token_logits, order_logits = model(inputs, training=True)
            token_losses = tf.nn.sparse_softmax_cross_entropy_with_logits(ids, token_logits)
            order_losses = tf.nn.sparse_softmax_cross_entropy_with_logits(swapped, order_logits)
            loss = tf.reduce_mean(token_losses) + tf.reduce_mean(order_losses)
            scaled_loss = optimizer.get_scaled_loss(loss)
        variables = model.trainable_variables
        gradients = optimizer.get_unscaled_gradients(tape.gradient(scaled_loss, variables))
        gradients, _ = tf.clip_by_global_norm(gradients, 1.0)
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
        return loss

    losses = []
    for step, examples in enumerate(dataset.take(steps)):
        losses.append(train_step(*examples).numpy())
        if step % 20 == 0:
            print(f"step {step:3}: loss {losses[-1]:.3f}, scale {optimizer.loss_scale().numpy()}")
    return losses


if __name__ == "__main__":
    main()
