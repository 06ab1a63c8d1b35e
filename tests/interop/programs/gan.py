"""A convolutional GAN with a gradient penalty, two tapes and checkpoints."""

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


layers = tf.keras.layers
generator = tf.keras.Sequential(
    [
        tf.keras.Input((16,)),
        layers.Dense(4 * 4 * 32, use_bias=False),
        layers.BatchNormalization(),
        layers.LeakyReLU(),
        layers.Reshape((4, 4, 32)),
        layers.Conv2DTranspose(16, 4, 2, "same", use_bias=False),
        layers.BatchNormalization(),
        layers.LeakyReLU(),
        layers.Conv2DTranspose(1, 4, 2, "same", activation="sigmoid"),
    ]
)
critic = tf.keras.Sequential(
    [
        tf.keras.Input((16, 16, 1)),
        layers.Conv2D(16, 4, 2, "same", activation="silu"),
        layers.Conv2D(32, 4, 2, "same", activation="silu"),
        layers.Flatten(),
        layers.Dense(1),
    ]
)
start_alike(generator)
start_alike(critic)
cross_entropy = tf.keras.losses.BinaryCrossentropy(from_logits=True)
optimizers = [tf.keras.optimizers.Adam(1e-4, beta_1=0.5) for _ in range(2)]
checkpoint = tf.train.Checkpoint(generator=generator, critic=critic, optimizers=optimizers)


@tf.function
def train_step(real, noise):
    with tf.GradientTape() as generator_tape, tf.GradientTape() as critic_tape:
        fake = generator(noise, training=True)
        with tf.GradientTape() as inner:
            inner.watch(real)
            on_real = critic(real, training=True)
        penalty = tf.reduce_mean(tf.reduce_sum(tf.square(inner.gradient(on_real, real)), [1, 2, 3]))
        on_fake = critic(fake, training=True)
        generator_loss = cross_entropy(tf.ones_like(on_fake), on_fake)
        critic_loss = cross_entropy(tf.ones_like(on_real), on_real) + 5 * penalty
        critic_loss += cross_entropy(tf.zeros_like(on_fake), on_fake)
    for tape, loss, model, optimizer in zip(
        (generator_tape, critic_tape),
        (generator_loss, critic_loss),
        (generator, critic),
        optimizers,
        strict=True,
    ):
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
    return generator_loss, critic_loss


noises = rng.normal(size=(3200, 16)).astype("float32")
dataset = tf.data.Dataset.from_tensor_slices((blobs(3200, 16)[0], noises)).batch(64)
for epoch in range(6):
    losses = tf.reduce_mean([train_step(*batch) for batch in dataset], axis=0)
    print(f"losses of epoch {epoch}", "=" if epoch < 2 else "~", *losses.numpy())
    checkpoint.save(file_prefix="checkpoints/gan")
checkpoint.restore(tf.train.latest_checkpoint("checkpoints"))
print("ink ~", generator(tf.random.normal([500, 16]), training=False).numpy().mean())
