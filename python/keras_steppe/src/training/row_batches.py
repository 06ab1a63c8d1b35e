"""Cuts arrays into batches in Python, for a model whose first layers run on the host."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras.src.trainers.data_adapters.data_adapter_utils import (
    check_data_cardinality,
    pack_x_y_sample_weight,
)

from keras_steppe.src.training.arrays import Data
from steppe import _tree

_DEFAULT_SIZE = 32


class RowBatches:
    def __init__(
        self, data: Data, batch_size: int | None, steps: int | None, shuffle: bool | str
    ) -> None:
        batch = pack_x_y_sample_weight(*data)
        check_data_cardinality(batch)
        self._arrays, self._structure = _tree.flatten(batch)
        self._rows = len(self._arrays[0])
        self._size = batch_size or (-(-self._rows // steps) if steps else _DEFAULT_SIZE)
        self._shuffle = shuffle

    def __steppe_batches__(self) -> tuple["RowBatches", int]:
        return self, -(-self._rows // self._size)

    def __iter__(self) -> Iterator[Any]:
        order = np.arange(self._rows)
        parts = [order[first : first + self._size] for first in range(0, self._rows, self._size)]
        # As in Keras's own feeds, `set_random_seed` decides the order through NumPy's state.
        for part in (parts if self._shuffle == "batch" else [order]) if self._shuffle else ():
            np.random.shuffle(part)  # noqa: NPY002
        for rows in parts:
            yield _tree.unflatten(self._structure, [array[rows] for array in self._arrays])
