"""Rounds up the lengths of selections such as `x[mask]`, so that one trace serves many counts.

The tensors of the trace have the padded length, and the engine leaves the padding out of all sums.
Python code that asks for that length gets a stand-in for the true count.
"""

import math
from collections.abc import Hashable
from typing import Any

from steppe._traces.numbers import give_value

# A trace reads no more values than this.
MOST_COUNTS = 8
# Ops treat shorter axes in ways of their own.
LEAST_PADDED = 2


def limit_for(count: int) -> int:
    """The largest count that the same trace serves. It is at most an eighth more, or 16."""
    if count < LEAST_PADDED:
        return count
    step = 1 << max(count.bit_length() - 4, 0)
    return max(-(-count // step) * step, 16)


class Lengths:
    """Those of one trace. They are primes, so that the axes made from each can be told apart."""

    def __init__(self, stand_ins: list[Any], taken: list[int]) -> None:
        """`stand_ins` are yet to get their values. `taken` are the lengths of another trace."""
        self._stand_ins, self._taken = stand_ins, taken
        self.counts: list[int] = []
        self.padded: list[int] = []
        # What Python code has seen of all lengths, which must be the same with any padding.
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
        """For the length of an axis, or a tensor's size."""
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
