"""`tf.data.Dataset`: the sources, and the stages that make one data set of another."""

import builtins
import contextlib
import functools
import itertools
import operator
import os
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from steppe import Tensor, _tensorflow, _tree
from steppe._strings import as_bytes
from steppe.tf import _fallback, io
from steppe.tf._feeding import refuse_reading
from steppe.tf._files import local_paths
from steppe.tf._missing import refuse
from steppe.tf._op import ForTensorFlow
from steppe.tf._probing import probe
from steppe.tf._python_loops import looping
from steppe.tf._seeds import SEEDS
from steppe.tf._shape import TensorSpec, map_specs
from steppe.tf._tensor import TfTensor, adopt
from steppe.tf.data import _elements, _from_tensorflow, _padding, _shuffle_order, _specs, _streams
from steppe.tf.data._base import DatasetBase
from steppe.tf.data._elements import LEAF, Element, Elements, converted, element_of
from steppe.tf.data._iterator import Iterator, when_read
from steppe.tf.data._mapping import Mapper, call_on
from steppe.tf.data._placement import nested, stage
from steppe.tf.data._tickets import Reading, Tickets
from steppe.tf.dtypes import as_dtype, int64

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2

_DEFAULT_PREFETCH = 2
# The number of shuffle passes that an endless `repeat` reserves.
_ENDLESS = 2**24
_MOST_EXAMPLE_ROWS = 4096
# These methods fall back on TensorFlow. The private ones are read by TensorFlow's own code.
_TENSORFLOWS_METHODS = frozenset(
    "_graph _type_spec _variant_tensor bucket_by_sequence_length fingerprint group_by_window "
    "ignore_errors options ragged_batch rebatch rejection_resample save scan snapshot sparse_batch "
    "take_while unique with_options".split()
)
_TENSORFLOWS_SOURCES = frozenset(
    "choose_from_datasets counter load random sample_from_datasets".split()
)
_INSTEAD = "install TensorFlow, which then runs this pipeline (pip install tensorflow-cpu)"


class _DatasetType(type):
    def __getattr__(cls, name: str) -> Any:
        if name not in _TENSORFLOWS_SOURCES | _TENSORFLOWS_METHODS or name[0] == "_":
            refuse("tf.data.Dataset", name, dir(cls), "see TensorFlow's list of its methods")
        return _fallback.with_conversions(_tensorflows(name), name)

    def __instancecheck__(cls, value: Any) -> bool:
        """TensorFlow's own data sets count too, since a library may return one."""
        if _tensorflow.owns(value):
            return isinstance(value, _tensorflow.loaded().data.Dataset)
        return type(value) is cls


class Dataset(DatasetBase, metaclass=_DatasetType):
    """A sequence of elements. Its methods take TensorFlow's arguments and return new data sets."""

    @staticmethod
    @stage
    def from_tensors(tensors: Any) -> "Dataset":
        element = _elements.dense_element_of(tensors)
        dataset = Dataset(lambda reading: iter([element]), 1, in_memory=True)
        dataset._rows = next((len(leaf) for leaf in element[1] if leaf.ndim), None)
        return dataset._holding(element, "from_tensors")

    @staticmethod
    @stage
    def from_tensor_slices(tensors: Any) -> "Dataset":
        whole = _elements.dense_element_of(tensors)
        dataset = Dataset(lambda reading: _elements.rows(whole), _elements.row_count(whole), True)
        return dataset._holding(whole, "from_tensor_slices")

    @staticmethod
    @stage
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: int | None = None
    ) -> "Dataset":
        patterns = local_paths(file_pattern)
        if not (paths := sorted(io.gfile.glob(patterns))):
            raise ValueError(f"list_files: no file matches {', '.join(patterns)}")
        names = Dataset.from_tensor_slices(as_bytes(paths))
        return names if shuffle is False else names.shuffle(len(paths), seed)

    @staticmethod
    @stage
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
        specs = (
            output_signature
            if output_types is None
            else _specs.of_types(output_types, output_shapes)
        )
        leaves, structure = _tree.flatten(specs)
        if not all(isinstance(spec, TensorSpec) for spec in leaves):
            raise ForTensorFlow
        arguments = [as_bytes(x)[()] if type(x) is str else np.array(x)[()] for x in args or ()]

        def element(item: Any) -> Element:
            return element_of(map_specs(_specs.generated_array, specs, item, "from_generator"))

        def start(reading: Reading) -> Elements:
            yield from map(element, generator(*arguments))

        def example() -> Element:
            return structure, [_elements.blank(spec) for spec in leaves]

        dataset = Dataset(start, UNKNOWN_CARDINALITY, False, example)
        vars(dataset)["element_spec"] = specs
        return dataset

    @staticmethod
    @stage
    def range(*args: Any, output_type: Any = int64) -> "Dataset":
        numbers, scalar = builtins.range(*args), as_dtype(output_type).as_numpy_dtype
        return Dataset(lambda reading: ((LEAF, [scalar(n)]) for n in numbers), len(numbers), True)

    @staticmethod
    @stage
    def zip(*args: Any, datasets: Any = None) -> "Dataset":
        parts, structure = _tree.flatten(datasets or (args[0] if len(args) == 1 else args))
        if not all(map(_fallback.is_dataset, parts)):
            raise ForTensorFlow

        def joined(group: Iterable[Element]) -> Element:
            nest = _tree.unflatten(structure, itertools.starmap(_tree.unflatten, group))
            return _tree.flatten(nest)[::-1]

        def start(reading: Reading) -> Elements:
            passes = [part._start(reading) for part in parts]
            return map(joined, builtins.zip(*passes, strict=False))

        def example() -> Element:
            return joined(part._example() for part in parts)

        # UNKNOWN_CARDINALITY is less than any count, so `min` picks it.
        counts = [part._count for part in parts if part._count != INFINITE_CARDINALITY]
        in_memory = all(part._in_memory for part in parts)
        return Dataset(start, min(counts, default=INFINITE_CARDINALITY), in_memory, example)

    @stage
    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> "Dataset":
        return self._batched(_positive(batch_size, "batch"), drop_remainder, _elements.stacked)

    @stage
    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
    ) -> "Dataset":
        join = functools.partial(_padding.padded, padded_shapes, padding_values)
        return self._batched(_positive(batch_size, "padded_batch"), drop_remainder, join)

    @stage
    def unbatch(self) -> "Dataset":
        def split(elements: Elements) -> Elements:
            return itertools.chain.from_iterable(map(_elements.rows, elements))

        count = UNKNOWN_CARDINALITY if self._rows is None else self._count * self._rows
        return self._then(split, count, lambda: next(_elements.rows(self._example())))

    @stage
    def window(
        self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False
    ) -> "Dataset":
        """Each part of an element becomes a data set of its own."""
        size, stride = _positive(size, "window"), _positive(stride, "window")
        step = size if shift is None else _positive(shift, "window")

        def as_datasets(group: Sequence[Element]) -> Element:
            columns = builtins.zip(*(leaves for _, leaves in group), strict=True)
            return group[0][0], [Dataset._of_leaves(column) for column in columns]

        def cut(elements: Elements) -> Elements:
            return map(as_datasets, _streams.windows(elements, size, step, stride, drop_remainder))

        starts = self._count - ((size - 1) * stride if drop_remainder else 0)
        count = max(-(-starts // step), 0)
        return self._then(cut, count, lambda: as_datasets([self._example()] * size))

    @stage
    def flat_map(self, map_func: Callable[..., Any]) -> "Dataset":
        return self._flattened(map_func, itertools.chain.from_iterable)

    @stage
    def interleave(
        self,
        map_func: Callable[..., Any],
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> "Dataset":
        cycle = _positive(_threads(cycle_length or AUTOTUNE), "interleave")
        block = 1 if block_length is None else _positive(block_length, "interleave")
        return self._flattened(map_func, lambda passes: _streams.interleaved(passes, cycle, block))

    @stage
    def concatenate(self, dataset: "Dataset") -> "Dataset":
        if not _fallback.is_dataset(dataset):
            raise ForTensorFlow

        def start(reading: Reading) -> Elements:
            yield from self._start(reading)
            yield from dataset._start(reading)

        counts = self._count, dataset._count
        total = INFINITE_CARDINALITY if INFINITE_CARDINALITY in counts else min(counts)
        return Dataset(
            start,
            total if total < 0 else sum(counts),
            self._in_memory and dataset._in_memory,
            lambda: (dataset if probe.is_stretched else self)._example(),
        )

    @stage
    def shard(self, num_shards: int, index: int) -> "Dataset":
        shards, first = _positive(num_shards, "shard"), operator.index(index)
        if not 0 <= first < shards:
            raise ValueError(f"shard: there is no shard {first} among {shards}")
        count = len(builtins.range(first, self._count, shards))
        return self._then(lambda elements: itertools.islice(elements, first, None, shards), count)

    @stage
    def shuffle(
        self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool = True
    ) -> "Dataset":
        whole = buffer_size == UNKNOWN_CARDINALITY and self._count != INFINITE_CARDINALITY
        size = sys.maxsize if whole else _positive(buffer_size, "shuffle")
        first = SEEDS.host_seed(None if seed is None else operator.index(seed))
        seeds = itertools.count(first)
        pair = _shuffle_order.seeds_of(_fallback.state.seed, operator.index(seed or 0))
        passes = _shuffle_order.Passes(pair)

        def seeded(reading: Reading) -> Elements:
            if reading.is_dropped:
                return iter(())
            own = divmod(reading.seed(passes.next_seed()), 2**32)
            return _shuffle_order.shuffled(self._start(reading), size, own)

        def afresh(reading: Reading) -> Elements:
            chance = random.Random(reading.seed(next(seeds)))
            return _streams.shuffled(self._start(reading), size, chance)

        def fixed(source: Any) -> Any:
            if seed is None:
                return _streams.shuffled(source, size, random.Random(first))
            return _shuffle_order.shuffled(source, size, pair)

        if reshuffle_each_iteration is False:
            dataset = self._then(fixed)
            dataset._recipe = lambda: _shuffle_order.of_shuffle(self, dataset, fixed)
            return dataset
        start = afresh if seed is None else functools.partial(when_read, seeded)
        dataset = Dataset(start, self._count, self._in_memory, self._example)
        dataset._is_reshuffled = True
        if seed is not None:
            dataset._passes[passes] = 1
            dataset._recipe = lambda: passes.in_tensorflow(self._in_tensorflow(), int(buffer_size))
        return dataset

    @stage
    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> "Dataset":
        mapper, tickets, threads = Mapper(map_func), Tickets(), _threads(num_parallel_calls or 1)
        in_memory = self._in_memory and not self._files

        def start(reading: Reading) -> Elements:
            source = tickets.attach(self._start(reading), reading)
            return mapper.all_of(source, self._in_memory, threads)

        return Dataset(start, self._count, in_memory, lambda: mapper.example(self._example()))

    @stage
    def filter(self, predicate: Callable[..., Any]) -> "Dataset":
        mapper, tickets = Mapper(predicate), Tickets()

        def start(reading: Reading) -> Elements:
            elements, copies = itertools.tee(self._start(reading))
            verdicts = map(mapper, tickets.attach(copies, reading))
            return itertools.compress(elements, (leaves[0] for _, leaves in verdicts))

        def example() -> Element:
            element = self._example()
            # The probe must find out whether the predicate needs TensorFlow.
            if not probe.is_wanted:
                mapper.example(element)
            return element

        return Dataset(start, UNKNOWN_CARDINALITY, self._in_memory, example)

    @stage
    def repeat(self, count: int | None = None) -> "Dataset":
        times = -1 if count is None else operator.index(count)

        def start(reading: Reading) -> Elements:
            passes = itertools.count() if times < 0 else builtins.range(times)
            return _streams.repeated(self._start(reading) for _ in passes)

        total = self._count * times if self._count > 0 else self._count
        if times <= 0 and self._count != 0:
            total = INFINITE_CARDINALITY if times else 0
        dataset = Dataset(start, total, self._in_memory, self._example)
        for passes, each in self._passes.items():
            dataset._passes[passes] = each * (_ENDLESS if times < 0 else times)
        return dataset

    @stage
    def take(self, count: int) -> "Dataset":
        if (wanted := operator.index(count)) < 0:
            return self
        total = wanted if self._count == INFINITE_CARDINALITY else min(self._count, wanted)
        taken = self._then(lambda elements: itertools.islice(elements, wanted))
        taken._count = total
        return taken

    @stage
    def skip(self, count: int) -> "Dataset":
        if (skipped := operator.index(count)) < 0:
            return self.take(0)
        left = max(self._count - skipped, 0)
        return self._then(lambda elements: itertools.islice(elements, skipped, None), left)

    @stage
    def enumerate(self, start: int = 0) -> "Dataset":
        numbers = Dataset.range(int(start), np.iinfo(np.int64).max)._start
        counted = Dataset.zip(Dataset(numbers, INFINITE_CARDINALITY, in_memory=True), self)
        counted._recipe = None
        return counted

    @stage
    def cache(self, filename: str = "") -> "Dataset":
        """Keeps the first whole pass in memory, whatever `filename` is."""
        kept: list[list[Element]] = []

        def first_pass(reading: Reading) -> Elements:
            seen = []
            for element in self._start(reading):
                seen.append(element)
                if len(seen) == self._count:  # A reader that knows the length asks no further.
                    kept[:] = [seen]
                yield element
            kept[:] = [seen]

        dataset = Dataset(
            lambda reading: iter(kept[0]) if kept else first_pass(reading),
            self._count,
            self._in_memory,
            self._example,
        )
        if self._is_reshuffled:
            dataset._recipe = lambda: _shuffle_order.read_from(self, dataset).cache()
        return dataset

    @stage
    def prefetch(self, buffer_size: int) -> "Dataset":
        """Reads ahead on a thread, unless the data is in memory and so is quicker to slice."""
        count = _DEFAULT_PREFETCH if buffer_size == AUTOTUNE else operator.index(buffer_size)
        if self._in_memory or count < 1:
            return self
        return self._then(lambda elements: _streams.prefetched(elements, count))

    def apply(self, transformation_func: Callable[[Any], Any], name: str | None = None) -> Any:
        return _fallback.from_tensorflow(transformation_func(self))

    def reduce(
        self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Any:
        state = converted(initial_state)
        for element in self:
            state = converted(reduce_func(adopt(state), element))
        return adopt(state)

    def get_single_element(self, name: str | None = None) -> Any:
        if len(elements := list(self.take(2))) != 1:
            raise ValueError("get_single_element: the data set must have exactly one element")
        return elements[0]

    def cardinality(self) -> Tensor:
        return TfTensor(self._count, int64)

    def as_numpy_iterator(self) -> Iterator:
        return Iterator(self._begin, _elements.as_array)

    def __iter__(self) -> Iterator:
        refuse_reading()
        return Iterator(lambda reading: looping(self._begin(reading)), _elements.as_tensor)

    def __len__(self) -> int:
        if self._count < 0:
            length = "infinite" if self._count == INFINITE_CARDINALITY else "unknown"
            raise TypeError(f"The data set's length is {length}.")
        return self._count

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        with contextlib.suppress(Exception):
            return f"<Dataset element_spec={self.element_spec}>"
        return "<Dataset>"

    def __getattr__(self, name: str) -> Any:
        if name not in _TENSORFLOWS_METHODS or (name[0] == "_" and _fallback.state.tf is None):
            refuse("tf.data.Dataset", name, dir(self), "see TensorFlow's list of its methods")
        if name[0] == "_":
            return getattr(self._in_tensorflow(), name)
        return functools.partial(getattr(Dataset, name), self)

    @staticmethod
    def _of_tensorflow(tf_dataset: Any) -> "Dataset":
        def start(reading: Reading) -> Elements:
            reading.has_other_seeds |= dataset._is_reshuffled
            return _from_tensorflow.elements_of(tf_dataset, dataset._files)

        dataset: Dataset = Dataset(
            start,
            int(tf_dataset.cardinality()),
            False,
            lambda: _from_tensorflow.example_of(tf_dataset),
        )
        dataset._tf_dataset, dataset._is_tensorflows = tf_dataset, True
        vars(dataset).update({k: x for k, x in vars(tf_dataset).items() if k[0] != "_"})
        return dataset

    @staticmethod
    def _of_leaves(leaves: Sequence[Any]) -> "Dataset":
        return Dataset(lambda reading: ((LEAF, [leaf]) for leaf in leaves), len(leaves), True)

    def _holding(self, element: Element, source: str) -> "Dataset":
        """Gives TensorFlow the copied arrays as the source, since the caller's may change."""
        self._recipe = lambda: _tensorflows(source)(_tree.unflatten(*element))
        self._files = [leaf for leaf in element[1] if leaf.dtype == object]
        return self

    def _then(
        self,
        change: Callable[[Elements], Elements],
        count: int | None = None,
        example: Callable[[], Element] | None = None,
    ) -> "Dataset":
        """A data set of `change(elements)`. `count` applies only if this one's length is known."""
        total = self._count if count is None or self._count < 0 else count
        example = example or self._example
        return Dataset(
            lambda reading: change(self._start(reading)), total, self._in_memory, example
        )

    def _batched(
        self, size: int, drop_remainder: bool, join: Callable[[Sequence[Element]], Element]
    ) -> "Dataset":
        def example() -> Element:
            rows = min(size, self._count if self._count > 0 else _MOST_EXAMPLE_ROWS)
            return join([self._example()] * (size if drop_remainder else rows + probe.is_stretched))

        def cut(elements: Elements) -> Elements:
            return map(join, _streams.groups(elements, size, drop_remainder))

        batches = self._then(
            cut, (self._count + (0 if drop_remainder else size - 1)) // size, example
        )
        batches._rows = size if drop_remainder else None
        return batches

    def _flattened(self, fn: Callable[..., Any], join: Callable[[Any], Elements]) -> "Dataset":
        def inner(element: Element) -> Dataset:
            with nested():
                made = _fallback.from_tensorflow(call_on(fn, _elements.as_tensors(element)))
            if not _fallback.is_dataset(made):
                raise TypeError(f"The function must give a data set, not a {type(made).__name__}.")
            return made  # type: ignore[no-any-return]

        def start(reading: Reading) -> Elements:
            return join(inner(element)._start(Reading()) for element in self._start(reading))

        # The function may open files.
        in_memory = self._in_memory and not self._files
        return Dataset(
            start, UNKNOWN_CARDINALITY, in_memory, lambda: inner(self._example())._example()
        )


_fallback.state.dataset_class = Dataset


def _tensorflows(name: str) -> Any:
    if not _tensorflow.is_installed():
        raise AttributeError(f"tf.data.Dataset has no `{name}`: {_INSTEAD}.")
    return getattr(_fallback.tensorflow().data.Dataset, name)


def _threads(wanted: Any) -> int:
    return len(os.sched_getaffinity(0)) if wanted == AUTOTUNE else operator.index(wanted)


def _positive(size: Any, name: str) -> int:
    if (count := operator.index(size)) < 1:
        raise ValueError(f"{name}: the size must be at least 1, but is {count}")
    return count
