"""An LSTM and a sigmoid head, with two losses on one persistent tape, in Keras 2's style.

The first loss trains the LSTM to make the head say 1. The second trains the head to tell the
LSTM's outputs from noise. One optimizer serves both models, and each step draws its own input.
"""

import steppe.tf as tf


def main(batch=256, length=300, units=128, steps=20):
    encoder = tf.keras.models.Sequential(tf.keras.layers.LSTM(units, input_shape=(length, 40)))
    head = tf.keras.models.Sequential(
        tf.keras.layers.Dense(1, activation="sigmoid", input_shape=(units,))
    )
    cross_entropy = tf.keras.losses.BinaryCrossentropy()
    optimizer = tf.keras.optimizers.Adam(lr=0.01)

    @tf.function
    def train_step():
        inputs = tf.random.normal([batch, length, 40])
        with tf.GradientTape(persistent=True) as tape:
            on_encoded = head(encoder(inputs))
            on_noise = head(tf.random.normal([batch, units]))
            encoder_loss = cross_entropy(tf.ones_like(on_encoded), on_encoded)
            head_loss = cross_entropy(tf.zeros_like(on_noise), on_noise) + encoder_loss
        for loss, model in ((encoder_loss, encoder), (head_loss, head)):
            gradients = tape.gradient(loss, model.trainable_variables)
            optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return encoder_loss, head_loss, tf.reduce_mean(inputs)

    history = []
    for step in range(steps):
        history.append([value.numpy() for value in train_step()])
        print("step {:3}: losses {:.4f} and {:.4f}, mean input {:+.5f}".format(step, *history[-1]))
    return history


if __name__ == "__main__":
    main()
