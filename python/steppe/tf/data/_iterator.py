"""A pass over a data set, which a checkpoint can resume."""

import collections
import itertools
import operator
from collections.abc import Callable
from typing import Any

from steppe import _tree
from steppe.tf._feeding import DataIterator, refuse_reading
from steppe.tf._graph_runs import eagerly
from steppe.tf._python_loops import looping
from steppe.tf.data._elements import Elements
from steppe.tf.data._tickets import Reading


class Iterator(DataIterator):
    """An iterator over a data set."""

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
        """Resumes from what `_place` returned, by reading and dropping the earlier elements."""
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


def when_read(start: Callable[[Reading], Elements], reading: Reading) -> Elements:
    """The pass starts when its first element is asked for."""
    return itertools.chain.from_iterable(map(start, [reading]))
