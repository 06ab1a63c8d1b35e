"""An MLP on raw uint8 images and float64 one-hot labels, in Keras 2's style.

Training and validation rows are both weighted, so that every class counts the same. The images
are the UCI digits by E. Alpaydin and C. Kaynak that scikit-learn ships.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_sample_weight

from steppe.tf import keras
from steppe.tf.keras.layers import Dense, Flatten


def main(epochs=30):
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8), np.eye(10)[digits.target]
    weights = compute_sample_weight("balanced", digits.target)
    x, x_val, y, y_val, w, w_val = train_test_split(images, labels, weights, random_state=0)

    model = keras.models.Sequential()
    model.add(Flatten(input_shape=(8, 8)))
    model.add(Dense(112, activation="relu"))
    model.add(Dense(112, activation="relu"))
    model.add(Dense(10, activation="softmax"))
    model.compile(
        optimizer=keras.optimizers.Adam(lr=0.002),
        loss=keras.losses.categorical_crossentropy,
        metrics=["accuracy"],
        weighted_metrics=[keras.metrics.CategoricalAccuracy(name="balanced")],
    )
    history = model.fit(
        x,
        y,
        sample_weight=w,
        validation_data=(x_val, y_val, w_val),
        batch_size=128,
        epochs=epochs,
        verbose=2,
        workers=4,
        use_multiprocessing=True,
    )
    return history.history


if __name__ == "__main__":
    main()
