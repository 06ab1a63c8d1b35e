"""A variational autoencoder with a `train_step` of its own.

The images are the UCI digits by E. Alpaydin and C. Kaynak that scikit-learn ships.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import steppe.tf as tf

LATENT = 8


class VAE(tf.keras.Model):
    def __init__(self):
        super().__init__()
        dense = tf.keras.layers.Dense
        self.encoder = tf.keras.Sequential([dense(128, "relu"), dense(2 * LATENT)])
        self.decoder = tf.keras.Sequential([dense(128, "relu"), dense(64)])
        self.bound = tf.keras.metrics.Mean(name="bound")

    def call(self, images):
        """Each image's negative evidence lower bound."""
        mean, log_variance = tf.split(self.encoder(images), 2, axis=1)
        code = mean + tf.exp(log_variance / 2) * tf.random.normal(tf.shape(mean))
        errors = tf.nn.sigmoid_cross_entropy_with_logits(labels=images, logits=self.decoder(code))
        divergence = (tf.square(mean) + tf.exp(log_variance) - log_variance - 1) / 2
        return tf.reduce_sum(errors, axis=1) + tf.reduce_sum(divergence, axis=1)

    def train_step(self, images):
        with tf.GradientTape() as tape:
            bounds = self(images)
            loss = tf.reduce_mean(bounds)
        gradients = tape.gradient(loss, self.trainable_weights)
        self.optimizer.apply_gradients(zip(gradients, self.trainable_weights, strict=True))
        self.bound.update_state(bounds)
        return {"bound": self.bound.result()}

    def test_step(self, images):
        self.bound.update_state(self(images))
        return {"bound": self.bound.result()}


def binarised(images):
    return tf.data.Dataset.from_tensor_slices(images).map(lambda x: tf.cast(x >= 8, tf.float32))


def main(seed=0):
    tf.keras.utils.set_random_seed(seed)
    training, held_out = map(binarised, train_test_split(load_digits().data, random_state=0))
    model = VAE()
    model.compile(tf.keras.optimizers.Adam(3e-3))
    model.fit(training.cache().shuffle(2000).batch(64), epochs=50, shuffle=False, verbose=0)
    bound = model.evaluate(held_out.repeat(10).batch(450), return_dict=True, verbose=0)["bound"]
    print(f"Negative evidence lower bound on held-out digits: {bound:.2f} nats")
    return bound


if __name__ == "__main__":
    main()
