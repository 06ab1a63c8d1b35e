"""Tickets: the `Run` position and the salt for the random draws of each call in a `map`."""

import collections
import itertools
from collections.abc import Iterator

import numpy as np

from steppe import _tree
from steppe.tf._seeds import SEEDS
from steppe.tf.data._elements import Element, Elements
from steppe.typing import Array

# Tickets are made so many at a time.
_BLOCK = 256


class Reading:
    """The state of one iterator, which all stages of its pipeline share."""

    def __init__(self) -> None:
        # How many passes each stage has begun for it.
        self.passes: collections.Counter[object] = collections.Counter()
        # The seeds that its shuffles have taken, and those that a checkpoint says they take next.
        self.seeds: list[int] = []
        self.restored_seeds: collections.deque[int] = collections.deque()
        # Whether TensorFlow runs one of its shuffles, with seeds that are not in `seeds`.
        self.has_other_seeds = False
        # Whether its shuffles are waiting for the first read to take their seeds.
        self.is_waiting = False
        # Whether the iterator is gone. A prefetching thread must then not take the next one's
        # orders.
        self.is_dropped = False

    def seed(self, fresh: int) -> int:
        self.seeds.append(seed := self.restored_seeds.popleft() if self.restored_seeds else fresh)
        return seed


class Tickets:
    """The tickets of one stage.

    As in TensorFlow, draws with a `seed=` start again with each iterator, but go on under `repeat`.
    Other draws are fresh in every pass.
    """

    def __init__(self) -> None:
        self._salts = SEEDS.salts()

    def attach(self, elements: Elements, reading: Reading) -> Elements:
        """Gives the pairs (ticket, element)."""
        number = reading.passes[self]
        reading.passes[self] += 1
        salt = next(self._salts)
        structure = paired = None
        for (own, leaves), ticket in zip(elements, _tickets(number, salt), strict=False):
            if paired is None or own != structure:
                structure, paired = own, _tree.flatten((0, _tree.unflatten(own, leaves)))[1]
            yield paired, (ticket, *leaves)


def for_example(element: Element) -> Element:
    """The element with a dummy ticket."""
    ticket = np.zeros((2, 2), "uint32")
    leaves, structure = _tree.flatten((ticket, _tree.unflatten(*element)))
    return structure, leaves


def _tickets(number: int, salt: Array) -> Iterator[Array]:
    """Each is [[the pass's number, the element's], salt]."""
    for first in itertools.count(0, _BLOCK):
        block = np.tile(np.array([[number, 0], salt], "uint32"), (_BLOCK, 1, 1))
        block[:, 0, 1] = np.arange(first, first + _BLOCK) % 2**32
        yield from block
