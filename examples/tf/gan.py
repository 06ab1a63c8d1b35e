"""A conditional Wasserstein GAN with a gradient penalty learns to draw digits.

The images are the UCI digits by E. Alpaydin and C. Kaynak that scikit-learn ships.
"""

import numpy as np
import scipy.linalg
from sklearn.datasets import load_digits

import steppe.tf as tf

BATCH, LATENT, STEPS, CRITIC_STEPS, PENALTY = 64, 16, 3000, 3, 10.0


def network(inputs, outputs, activation=None):
    hidden = [tf.keras.layers.Dense(128, "leaky_relu") for _ in range(2)]
    last = tf.keras.layers.Dense(outputs, activation)
    return tf.keras.Sequential([tf.keras.Input((inputs + 10,)), *hidden, last])


def adam(steps):
    """The rate falls to 0, so that the two networks stop circling each other."""
    return tf.keras.optimizers.Adam(
        tf.keras.optimizers.schedules.CosineDecay(2e-3, steps), 0.5, 0.9
    )


def frechet_distance(a, b):
    """The distance between Gaussians fitted to two sets of images. Too little variety raises it."""
    cov_a, cov_b = (np.cov(x.T) + 1e-6 * np.eye(64) for x in (a, b))
    shared = np.sqrt(scipy.linalg.eigvals(cov_a @ cov_b)).real.sum()
    return np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(cov_a + cov_b) - 2 * shared


def main(seed=0):
    tf.keras.utils.set_random_seed(seed)
    digits = load_digits()
    images, classes = (digits.data / 16).astype("float32"), tf.one_hot(digits.target, 10)
    generator, critic = network(LATENT, 64, "sigmoid"), network(64, 1)
    optimizers = {generator: adam(STEPS // CRITIC_STEPS), critic: adam(STEPS)}

    def draw(labels):
        return generator(tf.concat([tf.random.normal([tf.shape(labels)[0], LATENT]), labels], 1))

    def score(x, labels):
        return critic(tf.concat([x, labels], 1))

    def descend(model, tape, loss):
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizers[model].apply_gradients(zip(gradients, model.trainable_variables, strict=True))

    @tf.function
    def train_critic(real, labels):
        fake = draw(labels)
        between = real + tf.random.uniform([BATCH, 1]) * (fake - real)
        with tf.GradientTape() as tape:
            with tf.GradientTape() as inner:
                inner.watch(between)
                scores = score(between, labels)
            slopes = tf.norm(inner.gradient(scores, between), axis=1)
            gap = tf.reduce_mean(score(fake, labels) - score(real, labels))
            loss = gap + PENALTY * tf.reduce_mean(tf.square(slopes - 1.0))
        descend(critic, tape, loss)

    @tf.function
    def train_generator(labels):
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(score(draw(labels), labels))
        descend(generator, tape, loss)

    dataset = tf.data.Dataset.from_tensor_slices((images, classes)).shuffle(len(images)).repeat()
    for step, (real, labels) in enumerate(dataset.batch(BATCH, drop_remainder=True).take(STEPS)):
        train_critic(real, labels)
        if step % CRITIC_STEPS == 0:
            train_generator(labels)

    distance = frechet_distance(draw(tf.tile(classes, [5, 1])).numpy(), images)
    print(f"Fréchet distance between drawn and real digits: {distance:.3f}")
    return distance


if __name__ == "__main__":
    main()
