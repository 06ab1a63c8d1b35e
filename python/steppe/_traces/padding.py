"""Rounds up the lengths of selections such as `x[mask]`, so that one trace serves many counts.

The tensors of the trace have the padded length, and the engine leaves the padding out of all sums.
Python code that asks for that length gets a stand-in for the true count.
"""

import math
from collections.abc import Hashable
from typing import Any

from steppe._traces.numbers import give_value

# As many as the engine lets one trace read (`runtime::Readings`).
MOST_COUNTS = 8
# Ops treat axes of length 0 and 1 specially, so those counts are never padded.
LEAST_PADDED = 2


def limit_for(count: int) -> int:
    """Rounds `count` up to the largest that shares its trace: by an eighth at most, or to 16."""
    if count < LEAST_PADDED:
        return count
    step = 1 << max(count.bit_length() - 4, 0)
    return max(-(-count // step) * step, 16)


class PaddedLengths:
    """The padded lengths of one trace.

    They are distinct primes, so that an axis made from one, as by a reshape, shows which it is
    from.
    """

    def __init__(self, stand_ins: list[Any], taken: list[int]) -> None:
        """`stand_ins` are unused ones for the counts.

        `taken` are another trace's lengths, to avoid.
        """
        self._stand_ins, self._taken = stand_ins, taken
        self.counts: list[int] = []
        self.padded: list[int] = []
        # A log of the lengths shown to Python code, which must be the same under any padding.
        self.seen: list[Hashable] = []
        self._multiples: dict[int, Any] = {}

    def pad(self, count: int) -> int:
        length = limit_for(count) + 1
        while length in self._taken or length in self.padded or not _is_prime(length):
            length += 1
        give_value(self._stand_ins[len(self.counts)], count, length)
        self.counts.append(count)
        self.padded.append(length)
        return length

    def shown(self, length: int) -> Any:
        """What Python code sees of an axis's length or a tensor's size: a stand-in, if padded."""
        for i, padded in enumerate(self.padded):
            if length and length % padded == 0:
                self.seen.append((i, length // padded))
                if length not in self._multiples:
                    self._multiples[length] = self._stand_ins[i] * (length // padded)
                return self._multiples[length]
        self.seen.append(length)
        return length


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, math.isqrt(number) + 1))
