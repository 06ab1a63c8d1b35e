"""Keras's ops. Each module brings Keras's arguments and dtypes to the engine's op of that name."""

from keras_steppe.src.missing import missing_ops
from keras_steppe.src.ops import core, image, linalg, math, nn, numpy
from keras_steppe.src.ops.core import (
    cast,
    cond,
    convert_to_numpy,
    convert_to_tensor,
    custom_gradient,
    fori_loop,
    grad,
    is_tensor,
    map,
    remat,
    scan,
    scatter,
    scatter_update,
    shape,
    slice,
    slice_update,
    stop_gradient,
    switch,
    unstack,
    vectorized_map,
)

__all__ = [
    "cast",
    "cond",
    "convert_to_numpy",
    "convert_to_tensor",
    "core",
    "custom_gradient",
    "fori_loop",
    "grad",
    "image",
    "is_tensor",
    "linalg",
    "map",
    "math",
    "nn",
    "numpy",
    "remat",
    "scan",
    "scatter",
    "scatter_update",
    "shape",
    "slice",
    "slice_update",
    "stop_gradient",
    "switch",
    "unstack",
    "vectorized_map",
]

__getattr__ = missing_ops("ops")
