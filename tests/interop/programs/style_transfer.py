"""Optimises an image so that a network's Gram matrices become those of another."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


inputs = x = tf.keras.Input((None, None, 3))
for block, width in enumerate((16, 32, 64)):
    x = tf.keras.layers.Conv2D(width, 3, padding="same", activation="silu")(x)
    x = tf.keras.layers.Conv2D(width, 3, padding="same", activation="silu", name=f"block{block}")(x)
    x = tf.keras.layers.AveragePooling2D(2)(x)
backbone = tf.keras.Model(inputs, x)
start_alike(backbone)
backbone.trainable = False
NAMES = ["block0", "block1", "block2"]


def gram_matrix(features):
    shape = tf.shape(features)
    products = tf.linalg.einsum("bijc,bijd->bcd", features, features)
    return products / tf.cast(shape[1] * shape[2], tf.float32)


class Extractor(tf.keras.models.Model):
    def __init__(self):
        super().__init__()
        self.network = tf.keras.Model(backbone.input, [backbone.get_layer(n).output for n in NAMES])

    def call(self, image):
        outputs = self.network(image * 8.0 - 4.0)
        style = {name: gram_matrix(x) for name, x in zip(NAMES, outputs, strict=True)}
        return {"content": outputs[-1], "style": style}


def picture(coarseness):
    coarse = tf.constant(rng.uniform(size=(coarseness, coarseness, 3)), tf.float32)
    return tf.image.resize(coarse, tf.cast(tf.constant([1.0, 1.5]) * 64, tf.int32))[tf.newaxis, :]


extractor, content = Extractor(), picture(4)
style_targets, content_target = extractor(picture(32))["style"], extractor(content)["content"]
image = tf.Variable(content)
optimizer = tf.keras.optimizers.Adam(learning_rate=0.005, beta_1=0.99, epsilon=1e-1)


@tf.function()
def train_step(image):
    with tf.GradientTape() as tape:
        outputs = extractor(image)
        errors = [
            tf.reduce_mean((x - style_targets[name]) ** 2) for name, x in outputs["style"].items()
        ]
        loss = 1e5 * tf.add_n(errors) + 1e3 * tf.reduce_mean(
            (outputs["content"] - content_target) ** 2
        )
        loss += 1e-2 * tf.reduce_sum(tf.square(image[:, 1:] - image[:, :-1]))
    optimizer.apply_gradients([(tape.gradient(loss, image), image)])
    image.assign(tf.clip_by_value(image, clip_value_min=0.0, clip_value_max=1.0))
    return loss


losses = [train_step(image) for _ in range(200)]
print("loss =", *(loss.numpy() for loss in losses[::40]))
print("pixels =", np.array(image * 255, dtype=np.uint8).mean())
