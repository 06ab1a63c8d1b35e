"""An LSTM learns to read handwritten digits, one row of pixels at a time.

The 1,797 images of 8 x 8 pixels are the UCI set by E. Alpaydin and C. Kaynak that scikit-learn
ships. Only the choice of backend is particular to steppe: the rest is plain Keras.
"""

import os
import statistics
import time

os.environ.setdefault("KERAS_BACKEND", "steppe")

import keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

BATCH_SIZE, EPOCHS = 32, 20


class StepTimer(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self.began = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        self.seconds.append((time.perf_counter() - self.began) / self.params["steps"])


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    x, x_test, y, y_test = train_test_split(
        digits.images / 16, digits.target, test_size=0.25, stratify=digits.target, random_state=0
    )

    model = keras.Sequential(
        [keras.Input((8, 8)), keras.layers.LSTM(64), keras.layers.Dense(10, "softmax")]
    )
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    timer = StepTimer()
    model.fit(x, y, batch_size=BATCH_SIZE, epochs=EPOCHS, callbacks=[timer])

    _, accuracy = model.evaluate(x_test, y_test, verbose=0)
    step_ms = 1e3 * statistics.median(timer.seconds)
    print(f"\nAccuracy on {len(y_test)} held-out digits: {accuracy:.1%}")
    print(f"A step of {BATCH_SIZE} digits on {keras.backend.backend()}: {step_ms:.2f} ms")


if __name__ == "__main__":
    main()
