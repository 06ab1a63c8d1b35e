"""A data set is a recipe for passes over its elements."""

import builtins
import collections.abc
import itertools
import operator
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from steppe import Tensor, _tree
from steppe.tf._effects import refuse_in_trace
from steppe.tf._graph_runs import eagerly, looping
from steppe.tf._missing import refuse
from steppe.tf._namespaces import OutOfRangeError
from steppe.tf._op import op
from steppe.tf._seeds import SEEDS
from steppe.tf._shape import TensorSpec, map_specs
from steppe.tf._tensor import TfTensor, adopt
from steppe.tf.data import _elements
from steppe.tf.data._elements import Element, Elements, converted, element_of
from steppe.tf.data._mapping import Mapper
from steppe.tf.data._tickets import Reading, Tickets
from steppe.tf.dtypes import as_dtype, int64

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2

_DEFAULT_PREFETCH = 2
_INSTEAD = "do this in a Python generator, and pass it to `tf.data.Dataset.from_generator`"


class Iterator(collections.abc.Iterator[Any]):
    """One pass. A function that takes elements from it runs untraced."""

    def __init__(self, elements: Elements, convert: Callable[[Any], Any]) -> None:
        self._elements = elements
        self._convert = convert

    def __next__(self) -> Any:
        refuse_in_trace("Dataset")
        structure, leaves = eagerly(next, self._elements)
        return _tree.unflatten(structure, map(self._convert, leaves))

    def __iter__(self) -> Any:
        return looping(self)

    def get_next(self) -> Any:
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("get_next: the data set has no more elements") from None


class _DatasetType(type):
    def __getattr__(cls, name: str) -> Any:
        refuse("tf.data.Dataset", name, dir(cls), _INSTEAD)


class Dataset(metaclass=_DatasetType):
    """Its methods take TensorFlow's arguments, and give new data sets."""

    def __init__(self, start: Callable[[Reading], Elements], count: int, in_memory: bool) -> None:
        """Reading a data set that is `in_memory` runs no generator of the user's."""
        self._start = start
        self._count = count
        self._in_memory = in_memory
        # The length of each element's first axis, where that is known beforehand.
        self._rows: int | None = None

    @staticmethod
    @op
    def from_tensors(tensors: Any) -> "Dataset":
        element = element_of(converted(tensors))
        dataset = Dataset(lambda reading: iter([element]), 1, in_memory=True)
        dataset._rows = next((len(leaf) for leaf in element[1] if leaf.ndim), None)
        return dataset

    @staticmethod
    @op
    def from_tensor_slices(tensors: Any) -> "Dataset":
        whole = element_of(converted(tensors))
        return Dataset(
            lambda reading: _elements.rows(whole), _elements.row_count(whole), in_memory=True
        )

    @staticmethod
    @op
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Any = None,
    ) -> "Dataset":
        """Each pass calls `generator(*args)` anew."""
        if not callable(generator):
            raise TypeError("from_generator: takes a function that gives an iterable")
        if (output_signature is None) == (output_types is None):
            raise TypeError("from_generator: give either output_signature or output_types")
        specs = output_signature if output_types is None else _specs(output_types, output_shapes)
        arguments = [np.array(x)[()] for x in args or ()]

        def element(item: Any) -> Element:
            return element_of(map_specs(_generated_array, specs, item, "from_generator"))

        def start(reading: Reading) -> Elements:
            yield from map(element, generator(*arguments))

        return Dataset(start, UNKNOWN_CARDINALITY, in_memory=False)

    @staticmethod
    @op
    def range(*args: Any, output_type: Any = int64) -> "Dataset":
        numbers, scalar = builtins.range(*args), as_dtype(output_type).as_numpy_dtype
        structure = _tree.flatten(0)[1]
        return Dataset(
            lambda reading: ((structure, [scalar(n)]) for n in numbers), len(numbers), True
        )

    @staticmethod
    @op
    def zip(*args: Any, datasets: Any = None) -> "Dataset":
        parts, structure = _tree.flatten(datasets or (args[0] if len(args) == 1 else args))

        def start(reading: Reading) -> Elements:
            for group in builtins.zip(*(part._start(reading) for part in parts), strict=False):
                yield element_of(
                    _tree.unflatten(structure, itertools.starmap(_tree.unflatten, group))
                )

        # Unknown is the least of all, and so wins.
        counts = [part._count for part in parts if part._count != INFINITE_CARDINALITY]
        in_memory = all(part._in_memory for part in parts)
        return Dataset(start, min(counts, default=INFINITE_CARDINALITY), in_memory)

    @op
    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> "Dataset":
        size = _positive(batch_size, "batch")
        count = (self._count + (0 if drop_remainder else size - 1)) // size
        batches = self._then(lambda source: _elements.batches(source, size, drop_remainder), count)
        batches._rows = size if drop_remainder else None
        return batches

    @op
    def unbatch(self) -> "Dataset":
        def stage(elements: Elements) -> Elements:
            return itertools.chain.from_iterable(map(_elements.rows, elements))

        count = UNKNOWN_CARDINALITY if self._rows is None else self._count * self._rows
        return self._then(stage, count)

    @op
    def shuffle(
        self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> "Dataset":
        whole = buffer_size == UNKNOWN_CARDINALITY and self._count != INFINITE_CARDINALITY
        size = sys.maxsize if whole else _positive(buffer_size, "shuffle")
        first = SEEDS.host_seed(None if seed is None else operator.index(seed))
        seeds = itertools.count(first, 0 if reshuffle_each_iteration is False else 1)
        return self._then(
            lambda source: _elements.shuffled(source, size, random.Random(next(seeds)))
        )

    @op
    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> "Dataset":
        mapper, tickets = Mapper(map_func), Tickets()

        def start(reading: Reading) -> Elements:
            source = tickets.attach(self._start(reading), reading)
            return mapper.in_groups(source) if self._in_memory else map(mapper, source)

        return Dataset(start, self._count, self._in_memory)

    @op
    def filter(self, predicate: Callable[..., Any]) -> "Dataset":
        mapper, tickets = Mapper(predicate), Tickets()

        def start(reading: Reading) -> Elements:
            elements, twins = itertools.tee(self._start(reading))
            verdicts = map(mapper, tickets.attach(twins, reading))
            return itertools.compress(elements, (leaves[0] for _, leaves in verdicts))

        return Dataset(start, UNKNOWN_CARDINALITY, self._in_memory)

    @op
    def repeat(self, count: int | None = None) -> "Dataset":
        times = -1 if count is None else operator.index(count)

        def start(reading: Reading) -> Elements:
            passes = itertools.count() if times < 0 else builtins.range(times)
            return _elements.repeated(self._start(reading) for _ in passes)

        total = self._count * times if self._count > 0 else self._count
        if times <= 0 and self._count != 0:
            total = INFINITE_CARDINALITY if times else 0
        return Dataset(start, total, self._in_memory)

    @op
    def take(self, count: int) -> "Dataset":
        if (wanted := operator.index(count)) < 0:
            return self
        total = wanted if self._count == INFINITE_CARDINALITY else min(self._count, wanted)
        return Dataset(
            lambda reading: itertools.islice(self._start(reading), wanted), total, self._in_memory
        )

    @op
    def skip(self, count: int) -> "Dataset":
        if (skipped := operator.index(count)) < 0:
            return self.take(0)
        left = max(self._count - skipped, 0)
        return self._then(lambda elements: itertools.islice(elements, skipped, None), left)

    @op
    def enumerate(self, start: int = 0) -> "Dataset":
        numbers = Dataset.range(start, np.iinfo(np.int64).max)._start
        return Dataset.zip(Dataset(numbers, INFINITE_CARDINALITY, in_memory=True), self)

    @op
    def cache(self, filename: str = "") -> "Dataset":
        """Keeps the first whole pass in memory, whatever `filename` is."""
        kept: list[list[Element]] = []

        def first_pass(reading: Reading) -> Elements:
            seen = []
            for element in self._start(reading):
                seen.append(element)
                yield element
            kept[:] = [seen]

        return Dataset(
            lambda reading: iter(kept[0]) if kept else first_pass(reading),
            self._count,
            self._in_memory,
        )

    @op
    def prefetch(self, buffer_size: int) -> "Dataset":
        """Slicing arrays is quicker than handing a batch over, so only generators get a thread."""
        count = _DEFAULT_PREFETCH if buffer_size == AUTOTUNE else operator.index(buffer_size)
        if self._in_memory or count < 1:
            return self
        return self._then(lambda elements: _elements.prefetched(elements, count))

    @op
    def reduce(self, initial_state: Any, reduce_func: Callable[[Any, Any], Any]) -> Any:
        state = converted(initial_state)
        for element in self:
            state = converted(reduce_func(adopt(state), element))
        return state

    def cardinality(self) -> Tensor:
        return TfTensor(self._count, int64)

    def as_numpy_iterator(self) -> Iterator:
        return Iterator(self._start(Reading()), lambda leaf: np.array(leaf)[()])

    def __iter__(self) -> Iterator:
        refuse_in_trace("Dataset")
        return Iterator(looping(self._start(Reading())), TfTensor)

    def __len__(self) -> int:
        if self._count < 0:
            length = "infinite" if self._count == INFINITE_CARDINALITY else "unknown"
            raise TypeError(f"The data set's length is {length}.")
        return self._count

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        refuse("tf.data.Dataset", name, dir(self), _INSTEAD)

    def __steppe_batches__(self) -> tuple[Iterable[Any], int | None]:
        """What `fit`, `evaluate` and `predict` read."""
        return self, self._count if self._count >= 0 else None

    def _then(self, stage: Callable[[Elements], Elements], count: int | None = None) -> "Dataset":
        """`count` holds if this data set's own is a number."""
        total = self._count if count is None or self._count < 0 else count
        return Dataset(lambda reading: stage(self._start(reading)), total, self._in_memory)


def _positive(size: Any, name: str) -> int:
    if (count := operator.index(size)) < 1:
        raise ValueError(f"{name}: the size must be at least 1, but is {count}")
    return count


def _specs(types: Any, shapes: Any) -> Any:
    if shapes is None:
        leaves, structure = _tree.flatten(types)
        return _tree.unflatten(structure, [TensorSpec(None, dtype) for dtype in leaves])
    return map_specs(lambda dtype, shape: TensorSpec(shape, dtype), types, shapes, "from_generator")


def _generated_array(spec: TensorSpec, value: Any) -> Any:
    """A copy, as a generator may go on to reuse its buffer."""
    array = np.array(value, spec.dtype)
    if spec.dtype.is_integer and not np.array_equal(array, value):
        raise TypeError(f"from_generator: got values that {spec.dtype} cannot hold")
    if not spec.is_compatible_with(array):
        raise TypeError(f"from_generator: got the shape {array.shape}, where {spec.shape} is due")
    return array
