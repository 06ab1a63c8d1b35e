"""Keras's float8 mode, whose rounding is done in float32."""

import pickle

import keras
import ml_dtypes
import numpy as np
import pytest
from keras import layers

pytestmark = pytest.mark.filterwarnings("ignore:.*(quantiz|LoRA)")

X = np.random.default_rng(0).normal(size=(16, 6)).astype("float32")


def as_float8(x, dtype="float8_e4m3fn"):
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(x, -largest, largest).astype(dtype).astype("float32")


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_rounding_is_that_of_a_cast(dtype):
    """Every float16 number, which covers the ties, and its two neighbours in float32."""
    x = np.arange(2**16).astype("uint16").view("float16")
    x = x[np.isfinite(x)].astype("float32")
    x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
    found = keras.quantizers.quantize_and_dequantize(4 * x, 4.0, dtype, "float32")
    np.testing.assert_array_equal(found, 4 * as_float8(x, dtype))


def test_a_model_predicts_trains_and_is_saved():
    dense = layers.Dense(3, use_bias=False)
    model = keras.Sequential([keras.Input((6,)), dense])
    kernel = dense.kernel.numpy()
    model.quantize("float8")
    np.testing.assert_allclose(model(X), as_float8(X) @ as_float8(kernel), atol=1e-6)
    model.compile(keras.optimizers.SGD(0.1), "mse")
    losses = model.fit(X, X[:, :3], epochs=30, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 10
    np.testing.assert_allclose(dense.inputs_scale, np.abs(X).max() / 448, rtol=1e-6)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(X), model(X))


def test_lora_is_refused_at_once_and_changes_nothing():
    adapted, plain = layers.Dense(3, lora_rank=2), layers.Dense(3)
    model = keras.Sequential([keras.Input((6,)), adapted, plain])
    model.quantize("float8")
    assert (adapted.quantization_mode, plain.quantization_mode) == (None, "float8")
    before = model(X)
    with pytest.raises(NotImplementedError):
        plain.enable_lora(2)
    np.testing.assert_array_equal(model(X), before)
