"""An LSTM with three heads forecasts the sunspot number, and stops early.

From 12 years it gives the number one year and three years ahead, and whether the latter is higher
than the last one seen. The series is NOAA's for 1700 to 2008, which statsmodels ships.
"""

import itertools

import numpy as np
from statsmodels.datasets import sunspots

import steppe.tf as tf

WINDOW, SCALE = 12, 100


def windows():
    """Inputs and targets for training (to 1899), validation (to 1949) and testing."""
    series = sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()[:, None] / SCALE
    for first, last in itertools.pairwise([WINDOW, 200, 250, len(series)]):
        years = np.arange(first, last - 2)
        x = np.stack([series[year - WINDOW : year] for year in years])
        soon, later = series[years], series[years + 2]
        yield x, {"soon": soon, "later": later, "rises": (later > x[:, -1]).astype("float32")}


def rms_error(forecasts, truth):
    errors = [forecasts[name] - truth[name] for name in ("soon", "later")]
    return SCALE * np.sqrt(np.mean(np.square(errors)))


def main(seed=0):
    tf.keras.utils.set_random_seed(seed)
    training, validation, (x_test, y_test) = windows()
    layers = tf.keras.layers
    inputs = tf.keras.Input((WINDOW, 1))
    state = layers.Dropout(0.1)(layers.LSTM(32)(inputs))
    activations = {"soon": None, "later": None, "rises": "sigmoid"}
    heads = {name: layers.Dense(1, kind, name=name)(state) for name, kind in activations.items()}
    model = tf.keras.Model(inputs, heads)
    model.compile(
        tf.keras.optimizers.Adam(0.01),
        loss={"soon": "mse", "later": "mse", "rises": "binary_crossentropy"},
        loss_weights={"soon": 1.0, "later": 1.0, "rises": 0.1},
    )
    stopping = tf.keras.callbacks.EarlyStopping(patience=20, restore_best_weights=True)
    model.fit(*training, validation_data=validation, epochs=500, callbacks=[stopping], verbose=0)

    error = rms_error(model.predict(x_test, verbose=0), y_test)
    unchanged = rms_error(dict.fromkeys(y_test, x_test[:, -1]), y_test)
    print(f"Stopped after {stopping.stopped_epoch + 1} epochs")
    print(f"Error from 1950 on: {error:.1f} spots, or {unchanged:.1f} if one expects no change")
    return error


if __name__ == "__main__":
    main()
