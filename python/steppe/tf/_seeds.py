"""The state behind random ops. It is held in variables, so a replayed trace draws afresh."""

import contextlib
import operator
import random
import threading
from collections.abc import Iterator
from typing import Any

import steppe
from steppe import Tensor
from steppe.random import fold_in, key


class Stream:
    """A sequence of keys for the ops with no seed of their own, and one for each such seed."""

    def __init__(self, seed: int | None) -> None:
        self._keys: dict[int | None, steppe.Variable] = {}
        self.restart(seed)
        self._state(None)

    def restart(self, seed: int | None) -> None:
        self._seed = seed
        self._host = random.Random(seed)
        for op_seed, state in self._keys.items():
            state.assign(key(self.host_seed(op_seed)))

    def host_seed(self, op_seed: int | None = None) -> int:
        """For the draws that Python makes. An op's own seed fixes it, even with no global one."""
        source = self._host if op_seed is None else random.Random(f"{self._seed} {op_seed}")
        return source.getrandbits(63)

    def next_key(self, op_seed: int | None) -> Tensor:
        state = self._state(op_seed)
        current = state.value()
        state.assign(fold_in(current, 0))
        return fold_in(current, 1)

    def _state(self, op_seed: int | None) -> steppe.Variable:
        if op_seed not in self._keys:
            with steppe.init_scope():
                self._keys[op_seed] = steppe.Variable(key(self.host_seed(op_seed)), trainable=False)
        return self._keys[op_seed]


GLOBAL_STREAM = Stream(None)


class _Current(threading.local):
    stream = GLOBAL_STREAM


_current = _Current()


def next_key(op_seed: Any) -> Tensor:
    return _current.stream.next_key(None if op_seed is None else operator.index(op_seed))


@contextlib.contextmanager
def drawing_from(stream: Stream) -> Iterator[None]:
    """Keeps this thread's draws apart from those of the others, whose timing varies."""
    outer, _current.stream = _current.stream, stream
    try:
        yield
    finally:
        _current.stream = outer
