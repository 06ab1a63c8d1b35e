"""A convolutional variational autoencoder, with a loop of its own."""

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


class Autoencoder(tf.keras.Model):
    def __init__(self, latent):
        super().__init__()
        layers = tf.keras.layers
        self.encoder = tf.keras.Sequential(
            [
                tf.keras.Input((16, 16, 1)),
                layers.Conv2D(16, 3, 2, activation="relu"),
                layers.Conv2D(32, 3, 2, activation="relu"),
                layers.Flatten(),
                layers.Dense(2 * latent),
            ]
        )
        self.decoder = tf.keras.Sequential(
            [
                tf.keras.Input((latent,)),
                layers.Dense(4 * 4 * 16, activation=tf.nn.relu),
                layers.Reshape((4, 4, 16)),
                layers.Conv2DTranspose(32, 3, 2, "same", activation="relu"),
                layers.Conv2DTranspose(16, 3, 2, "same", activation="relu"),
                layers.Conv2DTranspose(1, 3, 1, "same"),
            ]
        )

    @tf.function
    def sample(self, noise=None):
        if noise is None:
            noise = tf.random.normal((500, 2))
        return tf.sigmoid(self.decoder(noise))


def log_density(z, mean, log_variance):
    terms = (z - mean) ** 2.0 * tf.exp(-log_variance) + log_variance + tf.math.log(2.0 * np.pi)
    return -0.5 * tf.reduce_sum(terms, axis=1)


def negative_bound(model, x, noise):
    mean, log_variance = tf.split(model.encoder(x), num_or_size_splits=2, axis=1)
    z = noise * tf.exp(0.5 * log_variance) + mean
    errors = tf.nn.sigmoid_cross_entropy_with_logits(logits=model.decoder(z), labels=x)
    prior = log_density(z, 0.0, 0.0) - log_density(z, mean, log_variance)
    return tf.reduce_mean(tf.reduce_sum(errors, axis=[1, 2, 3]) - prior)


@tf.function
def train_step(model, x, optimizer):
    with tf.GradientTape() as tape:
        loss = negative_bound(model, x, tf.random.normal((tf.shape(x)[0], 2)))
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    return loss


images = np.where(blobs(4000, 16)[0] > 0.5, 1.0, 0.0).astype("float32")
dataset = tf.data.Dataset.from_tensor_slices(images).shuffle(4000).batch(32)
model, optimizer = Autoencoder(2), tf.keras.optimizers.Adam(2e-3)
start_alike(model)
print("first bound =", float(negative_bound(model, images[:64], tf.ones((64, 2)))))
for _ in range(6):
    mean_loss = tf.keras.metrics.Mean()
    for batch in dataset:
        mean_loss(train_step(model, batch, optimizer))
print("bound ~", mean_loss.result().numpy())
print("ink of samples ~", np.mean(model.sample()))
