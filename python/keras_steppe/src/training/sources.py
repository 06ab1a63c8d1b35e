"""Passes over sources of batches that are made in Python, which can fetch one batch ahead."""

import contextlib
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from keras.src.trainers.data_adapters.py_dataset_adapter import PyDataset

from keras_steppe.src import ranks
from keras_steppe.src.training.arrays import Data
from keras_steppe.src.training.profiling import Span
from steppe import _tree
from steppe._engine import distributed

_END = object()
# For each iterator, the batch or exception that was fetched but not used. It outlives a `fit` that
# stops early, so that the next `fit` on the same generator starts with it.
_unused: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


class Pass:
    """One pass over a source's batches."""

    def __init__(self, iterator: Iterator[Any], waiting: Callable[[], Span]) -> None:
        self._iterator = iterator
        self._waiting = waiting
        self._ready: list[Any] = []
        with contextlib.suppress(TypeError):  # Not every iterator can be weakly referred to.
            self._ready = _unused.setdefault(iterator, [])
        self.last_fetch_seconds = 0.0

    def fetch(self) -> None:
        """Fetches the next batch. An exception is kept, and raised when that batch is wanted."""
        if self._ready:
            return
        began = time.perf_counter()
        try:
            with self._waiting():
                self._ready.append(next(self._iterator, _END))
        except Exception as error:
            self._ready.append(error)
        self.last_fetch_seconds = time.perf_counter() - began

    def has_more(self) -> bool:
        self.fetch()
        if isinstance(self._ready[0], Exception):
            raise self._ready.pop()
        if self._ready[0] is _END:
            self._ready.clear()
        return bool(self._ready)

    def peek(self) -> Any:
        """What `fetch` has got: a batch, an exception or the end marker."""
        return self._ready[0]

    def take(self) -> Any:
        """The batch that `has_more` has found."""
        return self._ready.pop()

    def finish(self) -> None:
        """Called once the last batch has been taken."""


class JointPass(Pass):
    """A pass over a rank's own batches, and then empty ones while other ranks still have rows."""

    _has_own = False
    _no_rows: Any = None

    def has_more(self) -> bool:
        self._has_own = super().has_more()
        if not ranks.on_any("the next batch", self._has_own):
            return False
        if not self._has_own and self._no_rows is None:
            raise ValueError(f"Rank {distributed.rank()} has no batch at all, but others have.")
        return True

    def take(self) -> Any:
        if not self._has_own:
            return self._no_rows
        batch = super().take()
        leaves, structure = _tree.flatten(batch)
        self._no_rows = _tree.unflatten(structure, [leaf[:0] for leaf in leaves])
        return batch


class IterableAdapter:
    """A data adapter, like Keras's, for an iterator or an object with `__steppe_batches__`.

    Keras's own adapter for generators reads two batches in advance, and repeats them on each pass.
    """

    def __init__(self, data: Data) -> None:
        source, y, sample_weight = data
        for name, value in (("y", y), ("sample_weight", sample_weight)):
            if value is not None:
                raise ValueError(
                    f"When `x` is a {type(source).__name__}, `{name}` should not be passed: make "
                    "it part of each batch."
                )
        self._batches: Iterable[Any] = source
        self.num_batches: int | None = None
        if hasattr(source, "__steppe_batches__"):
            self._batches, self.num_batches = source.__steppe_batches__()

    @staticmethod
    def serves(x: Any) -> bool:
        # `ImageDataGenerator` makes PyDatasets that are also iterators, and as such never end.
        is_iterator = isinstance(x, Iterator) and not isinstance(x, PyDataset)
        return is_iterator or hasattr(x, "__steppe_batches__")

    def get_numpy_iterator(self) -> Iterator[Any]:
        return iter(self._batches)

    def after_whole_pass(self) -> None:
        if hasattr(self._batches, "after_whole_pass"):
            self._batches.after_whole_pass()

    def on_epoch_begin(self) -> None:
        """An iterable has no hooks."""

    def on_epoch_end(self) -> None:
        """An iterable has no hooks."""
