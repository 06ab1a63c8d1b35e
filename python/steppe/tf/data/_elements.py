"""The elements of a data set, and the stages that only move them."""

import collections
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from steppe import _tree
from steppe.tf._conversion import tensor

# A nest, flattened. The leaves are NumPy arrays or scalars, which nothing writes to.
Element = tuple[_tree.Structure, Sequence[Any]]
Elements = Iterator[Element]


def converted(nest: Any) -> Any:
    """Tuples and dicts nest, but a list is one tensor."""
    if isinstance(nest, dict):
        return {key: converted(value) for key, value in nest.items()}
    if isinstance(nest, tuple):
        items = map(converted, nest)
        return type(nest)(*items) if hasattr(nest, "_fields") else tuple(items)
    if isinstance(nest, list) and nest and all(isinstance(x, np.ndarray) for x in nest):
        return tensor(np.array(nest))  # Here TensorFlow keeps the dtype of integer arrays.
    return None if nest is None else tensor(nest)


def element_of(tensors: Any) -> Element:
    leaves, structure = _tree.flatten(tensors)
    return structure, [np.asarray(x) for x in leaves]


def row_count(element: Element) -> int:
    shapes = [np.shape(leaf) for leaf in element[1]]
    if () in shapes or len({shape[0] for shape in shapes}) != 1:
        raise ValueError(f"Dataset: cannot slice the shapes {shapes} along one first axis")
    return int(shapes[0][0])


def rows(element: Element) -> Elements:
    row_count(element)
    return zip(itertools.repeat(element[0]), zip(*element[1], strict=True))


def stacked(group: Sequence[Element]) -> Element:
    columns = list(zip(*(leaves for _, leaves in group), strict=True))
    try:
        return group[0][0], [np.array(column) for column in columns]
    except ValueError:
        shapes = [sorted({leaf.shape for leaf in column}) for column in columns]
        raise ValueError(
            f"batch: the elements differ in shape: {shapes}. Pad them first."
        ) from None


def batches(elements: Elements, size: int, drop_remainder: bool) -> Elements:
    while len(group := list(itertools.islice(elements, size))) == size:
        yield stacked(group)
    if group and not drop_remainder:
        yield stacked(group)


def shuffled(elements: Elements, buffer_size: int, chance: random.Random) -> Elements:
    buffer = list(itertools.islice(elements, buffer_size))
    for following in elements:
        place = int(chance.random() * buffer_size)
        yield buffer[place]
        buffer[place] = following
    chance.shuffle(buffer)
    yield from buffer


def repeated(passes: Iterable[Elements]) -> Elements:
    """Ends at an empty pass, which would otherwise repeat for ever."""
    for elements in passes:
        if (first := next(elements, None)) is None:
            return
        yield first
        yield from elements


def prefetched(elements: Elements, count: int) -> Elements:
    """A thread keeps `count` elements ready. An exception waits for its element's turn."""
    worker = ThreadPoolExecutor(1, "steppe-prefetch")
    try:
        ahead = collections.deque(worker.submit(next, elements, None) for _ in range(count))
        while (element := ahead.popleft().result()) is not None:
            ahead.append(worker.submit(next, elements, None))
            yield element
    finally:
        worker.shutdown(wait=False, cancel_futures=True)
