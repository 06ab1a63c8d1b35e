"""Keras's functions that make data sets, with their global `tf` bound to steppe.tf.

These are copies, so Keras's originals still return TensorFlow's data sets to other code.
"""

import sys
import types
from typing import Any

import numpy as np
from keras.src.utils import (
    audio_dataset_utils,
    dataset_utils,
    image_dataset_utils,
    text_dataset_utils,
    timeseries_dataset_utils,
)

from steppe.tf import _fallback
from steppe.tf.data import Dataset, _elements
from steppe.tf.data._freezing import rebound


def _copy_of(module: types.ModuleType, **replaced: Any) -> dict[str, Any]:
    scope = dict(vars(module))
    for name, value in scope.items():
        if type(value) is types.FunctionType and value.__globals__ is vars(module):
            scope[name] = rebound(value, scope)
    scope.update(replaced, tf=sys.modules["steppe.tf"])
    return scope


def _labels(labels: Any, label_mode: str, num_classes: int) -> Dataset:
    array = np.asarray(labels)
    if label_mode == "binary":
        labels = array.astype("float32")[..., None]
    elif label_mode == "categorical":
        labels = (array[..., None] == np.arange(num_classes)).astype("float32")
    return Dataset.from_tensor_slices(labels)


def _windows(
    data: Any,
    targets: Any,
    sequence_length: int,
    sequence_stride: int,
    sampling_rate: int,
    batch_size: int | None,
    shuffle: bool,
    seed: int | None,
    start_index: int | None,
    end_index: int | None,
) -> Dataset:
    """Each window is a view of the one copy of the series."""
    part, span = slice(start_index, end_index), (sequence_length - 1) * sampling_rate + 1
    given = (data,) if targets is None else (data, targets)
    series = _elements.dense_element_of(tuple(x[part] for x in given))[1]
    count = min([len(series[0]) - span + 1, *map(len, given[1:])])
    starts = np.arange(0, count, sequence_stride)
    if shuffle:
        seed = np.random.randint(10**6) if seed is None else seed  # noqa: NPY002 (As Keras does.)
        np.random.RandomState(seed).shuffle(starts)
    structure = _elements.element_of(0 if targets is None else (0, 0))[0]

    def at(first: int) -> _elements.Element:
        window = series[0][first : first + span : sampling_rate]
        return structure, [window, *(x[first, ...] for x in series[1:])]

    dataset = Dataset(lambda reading: map(at, starts.tolist()), len(starts), in_memory=True)
    if shuffle:
        dataset = dataset.shuffle(8 * batch_size if batch_size else 1024, seed)
    return dataset.batch(batch_size) if batch_size else dataset


def _falling_back(fn: Any) -> Any:
    return _fallback.with_conversions(fn, f"keras.utils.{fn.__name__}")


_utils = types.SimpleNamespace(**vars(dataset_utils) | {"labels_to_dataset_tf": _labels})

MAKERS = {
    name: _copy_of(module, dataset_utils=_utils, _timeseries_dataset_tf=_windows)[name]
    for name, module in {
        "image_dataset_from_directory": image_dataset_utils,
        "text_dataset_from_directory": text_dataset_utils,
        "timeseries_dataset_from_array": timeseries_dataset_utils,
    }.items()
} | {
    "audio_dataset_from_directory": _falling_back(audio_dataset_utils.audio_dataset_from_directory),
    "split_dataset": _falling_back(dataset_utils.split_dataset),
}
