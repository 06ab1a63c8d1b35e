"""Gives all ranks the batches of rank 0's source, since each rank may shuffle differently.

Every rank reads its own source, and the ranks compare checksums. Only a batch that differs is sent.
"""

import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from keras_steppe.src import ranks
from keras_steppe.src.training.arrays import Array, Data, as_dense
from keras_steppe.src.training.profiling import Span
from keras_steppe.src.training.sources import Pass
from steppe import _tree
from steppe._engine import distributed
from steppe._leader import from_leader

# Of a larger array, only evenly spaced rows are compared, which is enough to show a shuffle. Both
# limits are estimates that keep the comparison brief.
_COMPARED_BYTES = 64 << 20
_SAMPLED_ROWS = 256


def arrays_differ(data: Data) -> bool:
    """Whether ranks that should hold the same arrays hold different rows, or another order."""
    if not ranks.share_data():
        return False
    arrays = _tree.flatten(data)[0]
    distributed.barrier(f"arrays of the shapes {[array.shape for array in arrays]}")
    samples = [a[:: max(1, math.ceil(a.nbytes / _COMPARED_BYTES))] for a in arrays if a.ndim]
    return _differ("the arrays", _checksum(samples))


def leaders_batch(batch: Any) -> Any:
    """Gives rank 0's batch on every rank, for `train_on_batch` and `test_on_batch`."""
    if not ranks.share_data():
        return batch
    leaves, structure = _tree.flatten(batch)
    arrays = list(map(_as_array, leaves))
    if _differ("a batch", _checksum(arrays)):
        return _tree.unflatten(structure, from_leader(lambda: arrays))
    return batch


class LeaderPass(Pass):
    """A pass that gives rank 0's batches on every rank, and ends when they do."""

    def __init__(self, iterator: Iterator[Any], waiting: Callable[[], Span]) -> None:
        super().__init__(iterator, waiting)
        self._has_own = False
        self._structure: _tree.Structure = None
        # None once the ranks have been seen to hold the same rows.
        self._rows: _RowSummary | None = _RowSummary()

    def has_more(self) -> bool:
        self._has_own = super().has_more()
        return ranks.on_any("the next batch", self._has_own and distributed.rank() == 0)

    def take(self) -> Any:
        arrays: list[Array] = []
        if self._has_own:
            leaves, self._structure = _tree.flatten(super().take())
            arrays = list(map(_as_array, leaves))
        elif self._structure is None:
            raise ValueError(f"Rank {distributed.rank()} has no batch at all, but rank 0 has.")
        if not _differ("a batch", _checksum(arrays)):
            self._rows = None
            return _tree.unflatten(self._structure, arrays)
        if self._rows is not None:
            self._rows.add(arrays)
        return _tree.unflatten(self._structure, from_leader(lambda: arrays))

    def finish(self) -> None:
        """Refuses sources that are shards of the data, as only rank 0's would be trained on."""
        rows = self._rows
        if rows is None or not rows.parts:
            return
        if ranks.on_any("the end of a pass", not rows.resembles(from_leader(lambda: rows))):
            raise ValueError(
                "Under DataParallel every rank must read the same data, in any order, but the "
                "ranks' sources had no row in common. If each rank reads a part of the data, use "
                "`DataParallel(auto_shard_dataset=False)`. If the rows are made or altered at "
                "random, give their generator the same seed on every rank."
            )


class _RowSummary:
    """A summary of the rows of a pass, of fixed size and independent of their order."""

    def __init__(self) -> None:
        # The lowest checksums of whole rows: a MinHash sample, which all ranks choose alike.
        self.sample: set[int] = set()
        # For each array of a batch, the sum of its rows' checksums, and up to two distinct
        # checksums.
        self.parts: dict[int, tuple[int, set[int]]] = {}

    def add(self, arrays: list[Array]) -> None:
        columns = [[zlib.crc32(row) for row in _bytes_of(array)] for array in arrays]
        rows = {hash(row) for row in zip(*columns, strict=False)}
        self.sample = set(sorted(self.sample | rows)[:_SAMPLED_ROWS])
        for index, column in enumerate(columns):
            total, kinds = self.parts.get(index, (0, set()))
            self.parts[index] = total + sum(column), set(list(kinds.union(column))[:2])

    def resembles(self, other: "_RowSummary") -> bool:
        """Whether they share a row, or else one whole array, as the labels of augmented images."""
        return bool(self.sample & other.sample) or any(
            len(kinds) > 1 and other.parts.get(index, (None,))[0] == total
            for index, (total, kinds) in self.parts.items()
        )


def _as_array(leaf: Any) -> Array:
    is_plain = type(leaf) is np.ndarray and not leaf.dtype.hasobject
    return leaf if is_plain else np.asarray(as_dense(leaf))


def _bytes_of(array: Array) -> Array:
    """The array's bytes, as a matrix with one row for each of its rows."""
    whole = np.ascontiguousarray(array)
    return whole.reshape(len(whole), math.prod(whole.shape[1:])).view(np.uint8)


def _checksum(arrays: list[Array]) -> int:
    checksum = zlib.crc32(str([(array.shape, array.dtype.str) for array in arrays]).encode())
    for array in arrays:
        checksum = zlib.crc32(_bytes_of(array).data, checksum)
    return checksum


def _differ(subject: str, checksum: int) -> bool:
    highest, minus_lowest = distributed.largest(f"comparing {subject}", [checksum, -checksum])
    return highest != -minus_lowest
