"""A data set is a recipe for passes over its elements."""

import builtins
import collections.abc
import contextlib
import functools
import itertools
import operator
import os
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steppe import Tensor, _tensorflow, _tree
from steppe._strings import as_bytes
from steppe.tf import _handover, io
from steppe.tf._feeding import Source, refuse_reading
from steppe.tf._files import local_paths
from steppe.tf._graph_runs import eagerly, looping
from steppe.tf._missing import refuse
from steppe.tf._op import ForTensorFlow
from steppe.tf._probing import probe, probing
from steppe.tf._seeds import SEEDS
from steppe.tf._shape import TensorSpec, map_specs
from steppe.tf._tensor import TfTensor, adopt
from steppe.tf.data import _elements, _from_tensorflow, _same_order
from steppe.tf.data._elements import LEAF, Element, Elements, converted, element_of
from steppe.tf.data._mapping import Mapper, call_on
from steppe.tf.data._placement import nested, stage
from steppe.tf.data._tickets import Reading, Tickets
from steppe.tf.dtypes import as_dtype, int64

AUTOTUNE = -1
INFINITE_CARDINALITY = -1
UNKNOWN_CARDINALITY = -2

_DEFAULT_PREFETCH = 2
# So many orders are set aside for a `repeat` without end.
_ENDLESS = 2**24
_MOST_EXAMPLE_ROWS = 4096
# TensorFlow's own code reads the private ones.
_TENSORFLOWS_METHODS = frozenset(
    "_graph _type_spec _variant_tensor bucket_by_sequence_length fingerprint group_by_window "
    "ignore_errors options ragged_batch rebatch rejection_resample save scan snapshot sparse_batch "
    "take_while unique with_options".split()
)
_TENSORFLOWS_SOURCES = frozenset(
    "choose_from_datasets counter load random sample_from_datasets".split()
)
_INSTEAD = "install TensorFlow, which then runs this pipeline (pip install tensorflow-cpu)"


class Iterator(Source):
    """One pass."""

    def __init__(self, start: Callable[[Reading], Elements], convert: Callable[[Any], Any]) -> None:
        super().__init__()
        self._start, self._reading = start, Reading()
        self._elements = start(self._reading)
        self._convert = convert

    def __del__(self) -> None:
        self._reading.is_dropped = True

    def _produce(self) -> Any:
        structure, leaves = eagerly(next, self._elements)
        return _tree.unflatten(structure, map(self._convert, leaves))

    def _place(self) -> list[int]:
        """For a checkpoint: the position, and the seeds of the shuffles on the way there."""
        if self._reading.is_waiting:
            self._peek(1)
        if self._reading.has_other_seeds:
            raise ValueError(
                "This iterator cannot be saved: TensorFlow runs its shuffle, so it would resume in "
                "another order. Leave it out of the checkpoint, or shuffle with a seed and "
                "reshuffle_each_iteration=False."
            )
        return [self._taken, *self._reading.seeds]

    def _seek(self, position: int, *seeds: int) -> None:
        """It reads the elements before that position."""
        read, own = self._taken + len(self._ahead), self._reading.seeds
        if position < read or any(map(operator.ne, own, seeds)):
            self._reading.is_dropped = True
            self._reading = Reading()
            self._reading.restored_seeds += seeds
            self._elements, read = self._start(self._reading), 0
        else:
            self._reading.restored_seeds = collections.deque(seeds[len(own) :])
        collections.deque(itertools.islice(self._elements, position - read), 0)
        self._ahead.clear()
        self._taken = position

    def __iter__(self) -> Any:
        refuse_reading()
        return looping(self)


class _DatasetType(type):
    def __getattr__(cls, name: str) -> Any:
        if name not in _TENSORFLOWS_SOURCES | _TENSORFLOWS_METHODS or name[0] == "_":
            refuse("tf.data.Dataset", name, dir(cls), "see TensorFlow's list of its methods")
        return _handover.handed(_tensorflows(name), name)

    def __instancecheck__(cls, value: Any) -> bool:
        """A library may give a program one of TensorFlow's."""
        if _tensorflow.owns(value):
            return isinstance(value, _tensorflow.loaded().data.Dataset)
        return type(value) is cls


class Dataset(metaclass=_DatasetType):
    """Its methods take TensorFlow's arguments, and give new data sets."""

    def __init__(
        self,
        start: Callable[[Reading], Elements],
        count: int,
        in_memory: bool,
        example: Callable[[], Element] | None = None,
    ) -> None:
        """Reading a data set that is `in_memory` runs no generator of the user's, and no decoder.

        `example` makes an element without the effects of a pass. By default it is the first.
        """
        self._start = start
        self._count = count
        self._in_memory = in_memory
        self._make_example = example or self._first
        self._examples: dict[bool, Element] = {}
        # The length of each element's first axis, where that is known beforehand.
        self._rows: int | None = None
        # It makes TensorFlow's data set of the same elements.
        self._recipe: Callable[[], Any] | None = None
        self._twin: Any = None
        self._is_tensorflows = False
        # The strings of its sources, among which are the names of its files.
        self._files: list[Any] = []
        # Whether a shuffle gives each pass another order.
        self._is_reshuffled = False
        # How many passes one of its own takes of each shuffle that has a seed and reshuffles.
        self._passes: collections.Counter[_same_order.Passes] = collections.Counter()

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
        specs = output_signature if output_types is None else _specs(output_types, output_shapes)
        leaves, structure = _tree.flatten(specs)
        if not all(isinstance(spec, TensorSpec) for spec in leaves):
            raise ForTensorFlow
        arguments = [as_bytes(x)[()] if type(x) is str else np.array(x)[()] for x in args or ()]

        def element(item: Any) -> Element:
            return element_of(map_specs(_generated_array, specs, item, "from_generator"))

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
        if not all(map(_handover.is_dataset, parts)):
            raise ForTensorFlow

        def joined(group: Iterable[Element]) -> Element:
            nest = _tree.unflatten(structure, itertools.starmap(_tree.unflatten, group))
            return _tree.flatten(nest)[::-1]

        def start(reading: Reading) -> Elements:
            passes = [part._start(reading) for part in parts]
            return map(joined, builtins.zip(*passes, strict=False))

        def example() -> Element:
            return joined(part._example() for part in parts)

        # Unknown is the least of all, and so wins.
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
        def join(group: Sequence[Element]) -> Element:
            shapes, values = (_per_leaf(x, group[0]) for x in (padded_shapes, padding_values))
            if probe.is_stretched:  # The axes that are padded to the longest vary.
                group = [_with_free_axes_longer(group[0], shapes)] * len(group)
            return _elements.padded(group, [_lengths(shape) for shape in shapes], values)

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
            return map(as_datasets, _elements.windows(elements, size, step, stride, drop_remainder))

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
        return self._flattened(map_func, lambda passes: _elements.interleaved(passes, cycle, block))

    @stage
    def concatenate(self, dataset: "Dataset") -> "Dataset":
        if not _handover.is_dataset(dataset):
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
        pair = _same_order.seeds_of(_handover.state.seed, operator.index(seed or 0))
        passes = _same_order.Passes(pair)

        def seeded(reading: Reading) -> Elements:
            if reading.is_dropped:
                return iter(())
            own = divmod(reading.seed(passes.next_seed()), 2**32)
            return _same_order.shuffled(self._start(reading), size, own)

        def afresh(reading: Reading) -> Elements:
            chance = random.Random(reading.seed(next(seeds)))
            return _elements.shuffled(self._start(reading), size, chance)

        def fixed(source: Any) -> Any:
            if seed is None:
                return _elements.shuffled(source, size, random.Random(first))
            return _same_order.shuffled(source, size, pair)

        if reshuffle_each_iteration is False:
            dataset = self._then(fixed)
            dataset._recipe = lambda: _same_order.of_shuffle(self, dataset, fixed)
            return dataset
        start = afresh if seed is None else functools.partial(_when_read, seeded)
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
            elements, twins = itertools.tee(self._start(reading))
            verdicts = map(mapper, tickets.attach(twins, reading))
            return itertools.compress(elements, (leaves[0] for _, leaves in verdicts))

        def example() -> Element:
            element = self._example()
            if not probe.is_wanted:  # It is to show what the predicate needs.
                mapper.example(element)
            return element

        return Dataset(start, UNKNOWN_CARDINALITY, self._in_memory, example)

    @stage
    def repeat(self, count: int | None = None) -> "Dataset":
        times = -1 if count is None else operator.index(count)

        def start(reading: Reading) -> Elements:
            passes = itertools.count() if times < 0 else builtins.range(times)
            return _elements.repeated(self._start(reading) for _ in passes)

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
                yield element
            kept[:] = [seen]

        dataset = Dataset(
            lambda reading: iter(kept[0]) if kept else first_pass(reading),
            self._count,
            self._in_memory,
            self._example,
        )
        if self._is_reshuffled:
            dataset._recipe = lambda: _same_order.read_from(self, dataset).cache()
        return dataset

    @stage
    def prefetch(self, buffer_size: int) -> "Dataset":
        """Slicing arrays is quicker than handing a batch over, so that alone gets no thread."""
        count = _DEFAULT_PREFETCH if buffer_size == AUTOTUNE else operator.index(buffer_size)
        if self._in_memory or count < 1:
            return self
        return self._then(lambda elements: _elements.prefetched(elements, count))

    def apply(self, transformation_func: Callable[[Any], Any], name: str | None = None) -> Any:
        return _handover.from_tensorflow(transformation_func(self))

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

    @functools.cached_property
    def element_spec(self) -> Any:
        """A length is None if two examples differ in it."""
        if self._is_tensorflows:
            return _handover.from_tensorflow(self._twin.element_spec)
        with probing(is_stretched=False, is_wanted=True):
            first = self._example()
        with probing(is_stretched=True, is_wanted=True):
            second = self._example()
        return _tree.unflatten(first[0], map(_spec_of, first[1], second[1]))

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
        if name not in _TENSORFLOWS_METHODS or (name[0] == "_" and _handover.state.tf is None):
            refuse("tf.data.Dataset", name, dir(self), "see TensorFlow's list of its methods")
        if name[0] == "_":
            return getattr(self._in_tensorflow(), name)
        return functools.partial(getattr(Dataset, name), self)

    def __steppe_batches__(self) -> tuple[Iterable[Any], int | None]:
        """What `fit`, `evaluate` and `predict` read: the arrays themselves."""
        return _Arrays(self), self._count if self._count >= 0 else None

    @staticmethod
    def _of_tensorflow(twin: Any) -> "Dataset":
        def start(reading: Reading) -> Elements:
            reading.has_other_seeds |= dataset._is_reshuffled
            return _from_tensorflow.elements_of(twin, dataset._files)

        dataset: Dataset = Dataset(
            start, int(twin.cardinality()), False, lambda: _from_tensorflow.example_of(twin)
        )
        dataset._twin, dataset._is_tensorflows = twin, True
        vars(dataset).update({k: x for k, x in vars(twin).items() if k[0] != "_"})
        return dataset

    def _begin(self, reading: Reading) -> Elements:
        """The pass of a program's iterator."""

        def start(reading: Reading) -> Elements:
            reading.is_waiting = False
            for passes, count in self._passes.items():
                passes.reserve(count)
            return self._start(reading)

        reading.is_waiting = bool(self._passes)
        return _when_read(start, reading) if self._passes else self._start(reading)

    def _for_generator(self) -> Iterator:
        """A pass that TensorFlow makes for an iterator which has begun."""
        return Iterator(self._start, _elements.as_array)

    def _inherit(self, parents: Sequence["Dataset"]) -> None:
        if not parents:
            return
        self._files = list({id(x): x for parent in parents for x in parent._files}.values())
        self._is_reshuffled |= any(parent._is_reshuffled for parent in parents)
        self._passes |= sum((parent._passes for parent in parents), collections.Counter())

    def _in_tensorflow(self) -> Any:
        """What TensorFlow cannot build, it gets from a generator."""
        tf = _handover.tensorflow()
        if self._twin is None:
            with tf.init_scope():
                with contextlib.suppress(Exception):
                    self._twin = self._recipe and self._recipe()
                if self._twin is None:
                    specs = _handover.to_tensorflow(self.element_spec)
                    self._twin = tf.data.Dataset.from_generator(
                        self._for_generator, output_signature=specs
                    )
        return self._twin

    @staticmethod
    def _of_leaves(leaves: Sequence[Any]) -> "Dataset":
        return Dataset(lambda reading: ((LEAF, [leaf]) for leaf in leaves), len(leaves), True)

    def _holding(self, element: Element, source: str) -> "Dataset":
        """The caller's arrays may change, so TensorFlow is to get the copies."""
        self._recipe = lambda: _tensorflows(source)(_tree.unflatten(*element))
        self._files = [leaf for leaf in element[1] if leaf.dtype == object]
        return self

    def _first(self) -> Element:
        if (element := next(self._start(Reading()), None)) is None:
            raise ValueError("The data set has no element from which to tell its shapes.")
        return element

    def _example(self) -> Element:
        """Only under `probing`."""
        if probe.is_stretched not in self._examples:
            try:
                self._examples[probe.is_stretched] = self._make_example()
            except Exception:
                if not probe.is_wanted:
                    raise
                # A function may take only the elements that really reach it, and no header.
                if False not in self._examples:
                    self._examples[False] = self._first()
                self._examples[probe.is_stretched] = self._examples[False]
        return self._examples[probe.is_stretched]

    def _then(
        self,
        change: Callable[[Elements], Elements],
        count: int | None = None,
        example: Callable[[], Element] | None = None,
    ) -> "Dataset":
        """`count` holds if this data set's own is a number."""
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
            return map(join, _elements.groups(elements, size, drop_remainder))

        batches = self._then(
            cut, (self._count + (0 if drop_remainder else size - 1)) // size, example
        )
        batches._rows = size if drop_remainder else None
        return batches

    def _flattened(self, fn: Callable[..., Any], join: Callable[[Any], Elements]) -> "Dataset":
        def inner(element: Element) -> Dataset:
            with nested():
                made = _handover.from_tensorflow(call_on(fn, _elements.as_tensors(element)))
            if not _handover.is_dataset(made):
                raise TypeError(f"The function must give a data set, not a {type(made).__name__}.")
            return made  # type: ignore[no-any-return]

        def start(reading: Reading) -> Elements:
            return join(inner(element)._start(Reading()) for element in self._start(reading))

        # The function may open files.
        in_memory = self._in_memory and not self._files
        return Dataset(
            start, UNKNOWN_CARDINALITY, in_memory, lambda: inner(self._example())._example()
        )


_handover.state.dataset_class = Dataset


class _Arrays:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __iter__(self) -> Iterator:
        return Iterator(self._dataset._begin, lambda leaf: leaf)


def _when_read(start: Callable[[Reading], Elements], reading: Reading) -> Elements:
    """The pass starts when its first element is asked for."""
    return itertools.chain.from_iterable(map(start, [reading]))


def _tensorflows(name: str) -> Any:
    if not _tensorflow.is_installed():
        raise AttributeError(f"tf.data.Dataset has no `{name}`: {_INSTEAD}.")
    return getattr(_handover.tensorflow().data.Dataset, name)


def _threads(wanted: Any) -> int:
    return len(os.sched_getaffinity(0)) if wanted == AUTOTUNE else operator.index(wanted)


def _spec_of(first: Any, second: Any) -> Any:
    if _handover.is_dataset(first):
        return _DatasetSpec(first.element_spec)
    if _tensorflow.owns(first):
        return _handover.tensorflow().type_spec_from_value(first)
    shape = [a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)]
    return TensorSpec(shape, as_dtype("string" if first.dtype == object else first.dtype))


@dataclass(frozen=True)
class _DatasetSpec:
    element_spec: Any


def _per_leaf(given: Any, element: Element) -> list[Any]:
    """From one value for all leaves, or a nest that has one for each."""
    nest = _tree.unflatten(*element)
    if not isinstance(nest, tuple | dict) or not isinstance(given, tuple | list | dict):
        return [given] * len(element[1])
    found: list[Any] = []
    map_specs(lambda _, value: found.append(value), nest, given, "padded_batch")
    return found


def _lengths(shape: Any) -> list[int | None] | None:
    if shape is None:
        return None
    lengths = shape if np.ndim(shape) else [shape]
    return [None if n is None or n == -1 else operator.index(n) for n in lengths]


def _with_free_axes_longer(element: Element, shapes: Sequence[Any]) -> Element:
    """On the other axes it is as short as can be, so that it fits."""
    leaves = []
    for x, shape in zip(element[1], map(_lengths, shapes), strict=True):
        wanted = zip(x.shape, shape or [None] * x.ndim, strict=True)
        leaves.append(np.resize(x, [own + 1 if n is None else min(own, n) for own, n in wanted]))
    return element[0], leaves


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
    array = as_bytes(value) if spec.dtype == "string" else np.array(value, spec.dtype)
    if spec.dtype.is_integer and not np.array_equal(array, value):
        raise TypeError(f"from_generator: got values that {spec.dtype} cannot hold")
    if spec.shape is not None and not spec.shape.is_compatible_with(array.shape):
        raise TypeError(f"from_generator: got the shape {array.shape}, where {spec.shape} is due")
    return array
