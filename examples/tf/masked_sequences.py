"""A bidirectional GRU reads a digit as the list of its inked pixels, padded and masked.

The images are the UCI digits by E. Alpaydin and C. Kaynak that scikit-learn ships.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import steppe.tf as tf


def padded(images, length):
    """Token 0 is padding, and token `i` an inked pixel `i - 1`. A digit has 13 to 30."""
    sequences = [1 + np.flatnonzero(image >= 8) for image in images]
    return tf.keras.utils.pad_sequences(sequences, length, padding="post")


def main(seed=0):
    tf.keras.utils.set_random_seed(seed)
    digits = load_digits()
    x, x_test, y, y_test = train_test_split(digits.data, digits.target, random_state=0)
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Embedding(65, 32, mask_zero=True),
            layers.Bidirectional(layers.GRU(32)),
            layers.Dense(10, "softmax"),
        ]
    )
    model.compile(
        tf.keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"]
    )
    model.fit(padded(x, 30), y, batch_size=64, epochs=15, verbose=0)

    # With twice the padding that it was trained on, which only the mask makes harmless.
    _, accuracy = model.evaluate(padded(x_test, 60), y_test, verbose=0)
    print(f"Accuracy on held-out digits: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
