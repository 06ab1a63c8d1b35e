"""Input pipelines."""

from typing import Any

import keras
import numpy as np

from steppe.tf._amendments import around
from steppe.tf._missing import module_getattr, namespace
from steppe.tf.data._dataset import AUTOTUNE as AUTOTUNE
from steppe.tf.data._dataset import INFINITE_CARDINALITY as INFINITE_CARDINALITY
from steppe.tf.data._dataset import UNKNOWN_CARDINALITY as UNKNOWN_CARDINALITY
from steppe.tf.data._dataset import Dataset as Dataset
from steppe.tf.data._dataset import Iterator as Iterator

__getattr__ = module_getattr(__name__)

experimental = namespace(
    f"{__name__}.experimental",
    "use the methods of `tf.data.Dataset`, or a Python generator with `from_generator`",
    AUTOTUNE=AUTOTUNE,
    INFINITE_CARDINALITY=INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY=UNKNOWN_CARDINALITY,
    cardinality=Dataset.cardinality,
)


def _adapt(adapt: Any, layer: Any, data: Any) -> None:
    """Keras would import TensorFlow to find out what a data set is."""
    if isinstance(data, Dataset):
        inputs = [x[0] if isinstance(x, tuple) else x for x in data.as_numpy_iterator()]
        data = np.concatenate(inputs) if np.ndim(inputs[0]) > 1 else np.stack(inputs)
    adapt(layer, data)


around(keras.layers.Normalization, "adapt", _adapt)
