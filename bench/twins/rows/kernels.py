"""Rows 41 to 43: ops and dtypes that are less common, and need as good kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.formulas import formulas
from bench.twins.rows.variations import classifier

ANGLES = 2 * np.pi * np.outer(np.arange(256), np.arange(129)) / 256


def activated(after: Callable[[], layers.Layer]) -> Program:
    def stack() -> list[layers.Layer]:
        return [*(x for _ in range(3) for x in (layers.Dense(128), after())), layers.Dense(10)]

    return classifier((128,), stack, batch=2048, batches=4)


def activations(**options: Callable[[], layers.Layer]) -> Comparison:
    twins = [Twin(name, partial(activated, after)) for name, after in options.items()]
    return Comparison(41, "dense", twins, equal_results=False)


def of(function: Callable[[Any], Any]) -> Callable[[], layers.Layer]:
    return partial(layers.Activation, function)


def by_products(x: Any, window: Any) -> Any:
    real, imaginary = ((x * window) @ part(ANGLES).astype("float32") for part in (np.cos, np.sin))
    return ops.sqrt(real * real + imaginary * imaginary + 1)


def by_rfft(x: Any, window: Any) -> Any:
    real, imaginary = ops.rfft(x * window)
    return ops.sqrt(real * real + imaginary * imaginary + 1)


def convolving(policy: str) -> Program:
    def stack() -> list[layers.Layer]:
        convolutions = [layers.Conv2D(64, 3, padding="same", activation="relu") for _ in range(3)]
        return [*convolutions, layers.GlobalAveragePooling2D(), layers.Dense(10)]

    keras.config.set_dtype_policy(policy)
    return classifier((32, 32, 16), stack, batch=32)


COMPARISONS = [
    activations(tanh=of(ops.tanh), sin=of(ops.sin)),
    activations(squares=of(lambda h: ops.square(ops.square(h))), power=of(lambda h: h**4)),
    activations(
        Dropout=partial(layers.Dropout, 0.1), GaussianDropout=partial(layers.GaussianDropout, 0.1)
    ),
    formulas(
        42, "spectra", {"two products": by_products, "rfft": by_rfft}, (2048, 256), window=(256,)
    ),
    Comparison(
        43,
        "images",
        [Twin(p, partial(convolving, p)) for p in ("float32", "mixed_bfloat16", "mixed_float16")],
        equal_results=False,
    ),
]
