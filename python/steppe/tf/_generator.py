"""`tf.random.Generator`, whose state is a variable: traces advance it and checkpoints keep it."""

import secrets
from typing import Any, Self

import numpy as np

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe.tf import random
from steppe.tf._conversion import tensor
from steppe.tf._module import Module
from steppe.tf._op import op
from steppe.tf._variable import Variable
from steppe.tf.dtypes import float32, int64


class Generator(Module):
    """A stateful generator. As in TensorFlow, its state is a two-word counter and a key."""

    def __init__(self, copy_from: Any = None, state: Any = None, alg: Any = None) -> None:
        given = state if copy_from is None else copy_from.state
        self._state_var = Variable(tensor(given, int64), trainable=False)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Self:
        return cls(state=_state_for(seed))

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Self:
        return cls(state=state)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Self:
        return cls.from_seed(secrets.randbits(192))

    @property
    def state(self) -> Variable:
        return self._state_var

    def reset(self, state: Any) -> None:
        self._state_var.assign(state)

    def reset_from_seed(self, seed: Any) -> None:
        self.reset(_state_for(seed))

    def _next_seed(self) -> Tensor:
        state = tensor(self._state_var)
        # Only the counter's upper word advances, so that consecutive seeds give distinct sequences.
        self._state_var.assign(state + xp.asarray([0, 1, 0], int64))
        key = random._stateless_key(state[::2])
        return xp.astype(steppe.random.fold_in(key, xp.astype(state[1], "uint32")), int64)

    def normal(self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32) -> Any:
        return random.stateless_normal(shape, self._next_seed(), mean, stddev, dtype)

    def truncated_normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32
    ) -> Any:
        return random.stateless_truncated_normal(shape, self._next_seed(), mean, stddev, dtype)

    def uniform(self, shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = float32) -> Any:
        return random.stateless_uniform(shape, self._next_seed(), minval, maxval, dtype)

    def binomial(self, shape: Any, counts: Any, probs: Any, dtype: Any = "int32") -> Any:
        return random.stateless_binomial(shape, self._next_seed(), counts, probs, dtype)

    @op
    def make_seeds(self, count: int = 1) -> Tensor:
        """A column for each seed of a stateless op."""
        return xp.transpose(random.split(self._next_seed(), count))

    def split(self, count: int = 1) -> list[Self]:
        seeds = self.make_seeds(count)
        return [type(self)(state=[first, 0, second]) for first, second in xp.transpose(seeds)]


def _state_for(seed: Any) -> Any:
    if isinstance(seed, int):
        seed = [seed >> shift & 2**64 - 1 for shift in (0, 64, 128)]
    words = np.array(seed, "uint64").ravel()[:3]
    return np.pad(words, (3 - len(words), 0)).view("int64")


_global: list[Generator] = []


def get_global_generator() -> Generator:
    if not _global:
        set_global_generator(Generator.from_non_deterministic_state())
    return _global[0]


def set_global_generator(generator: Generator) -> None:
    _global[:] = [generator]


for _module in (random, random.experimental):
    vars(_module).update(
        Generator=Generator,
        get_global_generator=get_global_generator,
        set_global_generator=set_global_generator,
    )
