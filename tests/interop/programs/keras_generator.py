"""An autoencoder as a subclass, fed by a generator, with arguments, checkpoints and a function."""

import argparse

import numpy as np
import tensorflow as tf
from tensorflow.keras import Model, layers

rng = np.random.default_rng(0)


def start_alike(model):
    """Each framework has its own random numbers, so the first weights come from NumPy."""
    for weight in model.trainable_weights:
        if len(weight.shape) > 1:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))


class Denoiser(Model):
    def __init__(self):
        super().__init__()
        options = {"strides": 2, "padding": "same", "activation": "elu"}
        self.encoder = tf.keras.Sequential([layers.Conv2D(n, 3, **options) for n in (16, 8)])
        widening = [layers.Conv2DTranspose(n, 3, **options) for n in (8, 16)]
        self.decoder = tf.keras.Sequential([*widening, layers.Conv2D(1, 3, padding="same")])

    def call(self, x):
        return tf.nn.sigmoid(self.decoder(self.encoder(x)))


def discs(count, seed):
    draws, (y, x) = np.random.default_rng(seed), np.mgrid[:28, :28]
    for _ in range(count):
        row, column, radius = draws.uniform([8, 8, 3], [20, 20, 8])
        clean = np.float32(np.hypot(y - row, x - column) < radius)[..., None]
        yield clean + draws.normal(0, 0.4, clean.shape), clean


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=4)
    epochs = parser.parse_args().epochs
    spec = tf.TensorSpec((28, 28, 1), tf.float32)
    data = tf.data.Dataset.from_generator(discs, args=(2400, 1), output_signature=(spec, spec))
    data = data.map(lambda x, y: (tf.clip_by_value(x, 0.0, 1.0), y)).batch(32).prefetch(2)

    model = Denoiser()
    model(tf.zeros([1, 28, 28, 1]))
    start_alike(model)
    model.compile("adam", "mse")
    saver = tf.keras.callbacks.ModelCheckpoint("{epoch}.weights.h5", save_weights_only=True)
    print("loss =", *model.fit(data, epochs=epochs, callbacks=[saver], verbose=2).history["loss"])

    model.load_weights("2.weights.h5")
    quality = tf.function(
        lambda x, y: [tf.image.psnr(model(x), y, 1.0), tf.image.ssim(model(x), y, 1.0)]
    )
    print("quality =", *tf.reduce_mean(quality(*next(iter(data))), 1).numpy())


if __name__ == "__main__":
    main()
