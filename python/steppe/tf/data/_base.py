"""The state of a data set: how to start a pass, make an example, and rebuild it in TensorFlow."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from steppe import _tree
from steppe.tf import _fallback
from steppe.tf._probing import probe, probing
from steppe.tf.data import _elements, _shuffle_order, _specs
from steppe.tf.data._elements import Element, Elements
from steppe.tf.data._iterator import Iterator, when_read
from steppe.tf.data._tickets import Reading


class DatasetBase:
    def __init__(
        self,
        start: Callable[[Reading], Elements],
        count: int,
        in_memory: bool,
        example: Callable[[], Element] | None = None,
    ) -> None:
        """`start` begins a pass, and `count` is the cardinality.

        Reading an `in_memory` data set runs no generator of the user's and no decoder. `example`
        makes an element without the side effects of a pass; by default it reads the first one.
        """
        self._start = start
        self._count = count
        self._in_memory = in_memory
        self._make_example = example or self._first
        self._examples: dict[bool, Element] = {}
        # The length of each element's first axis, where that is known beforehand.
        self._rows: int | None = None
        # Builds the same data set in TensorFlow. The next attribute caches the result.
        self._recipe: Callable[[], Any] | None = None
        self._tf_dataset: Any = None
        # Whether TensorFlow runs it.
        self._is_tensorflows = False
        # The arrays of strings in its sources, which may name its files.
        self._files: list[Any] = []
        # Whether a shuffle gives each pass another order.
        self._is_reshuffled = False
        # For each seeded, reshuffling shuffle: how many of its passes one pass of this data set
        # takes.
        self._passes: collections.Counter[_shuffle_order.Passes] = collections.Counter()

    @functools.cached_property
    def element_spec(self) -> Any:
        if self._is_tensorflows:
            return _fallback.from_tensorflow(self._tf_dataset.element_spec)
        with probing(is_stretched=False, is_wanted=True):
            first = self._example()
        with probing(is_stretched=True, is_wanted=True):
            second = self._example()
        return _tree.unflatten(first[0], map(_specs.of_examples, first[1], second[1]))

    def __steppe_batches__(self) -> tuple[Iterable[Any], int | None]:
        """What `fit`, `evaluate` and `predict` read: the arrays themselves."""
        return _Arrays(self), self._count if self._count >= 0 else None

    def _begin(self, reading: Reading) -> Elements:
        """Starts a pass for the user's iterator. Its first read reserves the shuffles' orders."""

        def start(reading: Reading) -> Elements:
            reading.is_waiting = False
            for passes, count in self._passes.items():
                passes.reserve(count)
            return self._start(reading)

        reading.is_waiting = bool(self._passes)
        return when_read(start, reading) if self._passes else self._start(reading)

    def _for_generator(self) -> Iterator:
        """A pass for TensorFlow to read.

        The iterator above it has reserved the shuffles' orders.
        """
        return Iterator(self._start, _elements.as_array)

    def _inherit(self, parents: Sequence["DatasetBase"]) -> None:
        if not parents:
            return
        self._files = list({id(x): x for parent in parents for x in parent._files}.values())
        self._is_reshuffled |= any(parent._is_reshuffled for parent in parents)
        self._passes |= sum((parent._passes for parent in parents), collections.Counter())

    def _in_tensorflow(self) -> Any:
        """The same data set in TensorFlow: from the recipe, or else from a generator."""
        tf = _fallback.tensorflow()
        if self._tf_dataset is None:
            with tf.init_scope():
                with contextlib.suppress(Exception):
                    self._tf_dataset = self._recipe and self._recipe()
                if self._tf_dataset is None:
                    specs = _fallback.to_tensorflow(self.element_spec)
                    self._tf_dataset = tf.data.Dataset.from_generator(
                        self._for_generator, output_signature=specs
                    )
        return self._tf_dataset

    def _first(self) -> Element:
        if (element := next(self._start(Reading()), None)) is None:
            raise ValueError("The data set has no element from which to tell its shapes.")
        return element

    def _example(self) -> Element:
        """An element with the right dtypes and shapes. Call it only under `probing`."""
        if probe.is_stretched not in self._examples:
            try:
                self._examples[probe.is_stretched] = self._make_example()
            except Exception:
                if not probe.is_wanted:
                    raise
                # A function may fail on an example, such as a header that is skipped. Use a real
                # element.
                if False not in self._examples:
                    self._examples[False] = self._first()
                self._examples[probe.is_stretched] = self._examples[False]
        return self._examples[probe.is_stretched]


class _Arrays:
    def __init__(self, dataset: DatasetBase) -> None:
        self._dataset = dataset

    def __iter__(self) -> Iterator:
        return Iterator(self._begin, lambda leaf: leaf)

    def _begin(self, reading: Reading) -> Elements:
        """Reads past the last element, which `fit` does not, so that a `cache` sees the end."""
        elements = self._dataset._begin(reading)
        for number, element in enumerate(elements, 1):
            if number == self._dataset._count:
                next(elements, None)
            yield element

    def after_whole_pass(self) -> None:
        """Skips an order of each seeded shuffle, as Keras's spare iterator does on TensorFlow."""
        if self._dataset._count >= 0:
            for passes, count in self._dataset._passes.items():
                passes.reserve(count)
