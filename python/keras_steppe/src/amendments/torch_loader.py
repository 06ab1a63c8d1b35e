"""Keeps the nesting of a PyTorch `DataLoader`'s batches.

Keras 3.15 calls `tuple` on each batch, which gives the rows of a bare tensor and the keys of a
dict.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras.src import tree


def amend(module: Any) -> None:
    def get_numpy_iterator(self: Any) -> Iterator[Any]:
        for batch in self._dataloader:
            arrays = tree.map_structure(_on_host, batch)
            yield tuple(arrays) if isinstance(arrays, list) else arrays

    module.TorchDataLoaderAdapter.get_numpy_iterator = get_numpy_iterator


def _on_host(x: Any) -> Any:
    return None if x is None else np.asarray(x.cpu())
