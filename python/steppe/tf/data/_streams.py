"""The stages that only group, reorder or read ahead a stream of elements."""

import collections
import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from steppe.tf.data._elements import Element, Elements


def groups(elements: Elements, size: int, drop_remainder: bool) -> Iterator[list[Element]]:
    while len(group := list(itertools.islice(elements, size))) == size:
        yield group
    if group and not drop_remainder:
        yield group


def windows(
    elements: Elements, size: int, shift: int, stride: int, drop_remainder: bool
) -> Iterator[list[Element]]:
    span, held = (size - 1) * stride + 1, list[Element]()
    while True:
        held += itertools.islice(elements, span - len(held))
        if not held or (drop_remainder and len(held) < span):
            return
        yield held[::stride]
        collections.deque(itertools.islice(elements, max(shift - len(held), 0)), 0)
        del held[:shift]


def interleaved(sources: Iterator[Elements], cycle_length: int, block_length: int) -> Elements:
    """In TensorFlow's order: a source that ends gives up its turn, and the next takes its place."""
    cycle: list[Elements | None] = [None] * cycle_length
    has_more = True
    while has_more or any(source is not None for source in cycle):
        for place, source in enumerate(cycle):
            if source is None and has_more:
                source = cycle[place] = next(sources, None)
                has_more = source is not None
            taken = 0
            for element in itertools.islice(source or (), block_length):
                taken += 1
                yield element
            if taken < block_length:
                cycle[place] = None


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


def mapped_on_threads(fn: Callable[[Element], Element], elements: Elements, count: int) -> Elements:
    """In order. An exception, of the source too, waits for its element's turn."""
    workers = ThreadPoolExecutor(count, "steppe-map")
    ahead: collections.deque[Future[Element]] = collections.deque()
    failure = None
    try:
        while True:
            try:
                if failure is None:
                    more = itertools.islice(elements, 2 * count - len(ahead))
                    ahead.extend(workers.submit(fn, element) for element in more)
            except Exception as error:
                failure = error
            if not ahead:
                break
            yield ahead.popleft().result()
    finally:
        workers.shutdown(wait=False, cancel_futures=True)
    if failure is not None:
        raise failure
