"""The keys of random ops. The state is held in variables, so a replayed trace draws afresh."""

import collections
import hashlib
import itertools
import operator
import random
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.random import fold_in
from steppe.tf._graph_runs import Clock, current_run
from steppe.typing import Array


def _words(*parts: object) -> Array:
    """A key that is a hash of `parts`."""
    return np.frombuffer(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "<u4")


class _Seeds:
    def __init__(self) -> None:
        with steppe.init_scope():
            # The next key for ops without a seed, and the global seed's part of the seeded ops'
            # keys.
            self._unseeded, self._global = (
                steppe.Variable(xp.zeros(2, "uint32"), trainable=False) for _ in range(2)
            )
            self.restart(None)

    def restart(self, seed: int | None) -> None:
        self._seed = seed
        self._host = random.Random(seed)
        self._eager_draws: collections.Counter[Hashable] = collections.Counter()
        self._unseeded.assign(_words(self.host_seed()))
        self._global.assign(_words("global", seed))
        Clock.restart_all()

    def host_seed(self, op_seed: int | None = None) -> int:
        """A seed for draws made in Python. An `op_seed` fixes it, even without a global seed."""
        source = self._host if op_seed is None else random.Random(f"{self._seed} {op_seed}")
        return source.getrandbits(63)

    def salts(self) -> Iterator[Array]:
        """One salt for each pass of a `map`. It keys the draws that have no seed of their own."""
        return map(_words, itertools.count(self.host_seed()))

    def next_key(self, op_seed: Any, kernel: Hashable) -> Tensor:
        """The key for one draw.

        Eager calls with the same seed and `kernel` continue one sequence.
        """
        run = current_run()
        if op_seed is None:
            if run is not None and run.salt is not None:
                run.draws += 1
                return fold_in(run.position() ^ run.salt, run.draws)
            current = self._unseeded.value()
            self._unseeded.assign(fold_in(current, 0))
            return fold_in(current, 1)
        op_seed = operator.index(op_seed)
        if run is None:
            position = xp.asarray(divmod(self._eager_draws[kernel, op_seed], 2**32), "uint32")
            self._eager_draws[kernel, op_seed] += 1
        else:
            position = run.position()
        return fold_in(position ^ self._global.value() ^ _words(op_seed), 0)


SEEDS = _Seeds()
