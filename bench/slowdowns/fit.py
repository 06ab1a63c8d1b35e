"""An ordinary `fit`, which its first argument makes slow in one way."""

import sys
import time

import keras
import numpy as np

planted = sys.argv[1] if sys.argv[1:] else ""
rng = np.random.default_rng(0)
x = rng.normal(size=(4096, 40, 32)).astype("float32")
y = (x[:, :, 0].sum(1) > 0).astype("int32")
held_out = (x[:512], y[:512])
if planted == "validation":
    held_out = (np.tile(x, (6, 1, 1)), np.tile(y, 6))
if planted == "bfloat16":
    keras.config.set_dtype_policy("mixed_bfloat16")


def batches():
    while True:
        for start in range(0, len(x), 128):
            if planted == "generator":
                time.sleep(0.03)
            yield x[start : start + 128], y[start : start + 128]


class Monitor(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if planted == "callback":
            self.model.predict(x[:512], batch_size=128, verbose=0)


model = keras.Sequential(
    [
        keras.Input((40, 32)),
        keras.layers.LSTM(256 if planted == "layer" else 128, name="encoder"),
        keras.layers.Dense(64, activation="relu", name="hidden"),
        keras.layers.Dense(2, activation="softmax", name="head"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(
    batches(),
    steps_per_epoch=32,
    epochs=3,
    validation_data=held_out,
    validation_batch_size=128,
    callbacks=[Monitor()],
    verbose=0,
)
