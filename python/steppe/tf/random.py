"""Random draws. They follow the seeds, but their values are not TensorFlow's."""

import operator
from typing import Any

import numpy as np

import steppe.numpy as xp
from keras_steppe.src import hooks
from steppe import Tensor, random
from steppe.tf import _fallback
from steppe.tf._candidates import log_uniform_candidate_sampler as log_uniform_candidate_sampler
from steppe.tf._conversion import tensor
from steppe.tf._missing import module_getattr, namespace
from steppe.tf._op import op
from steppe.tf._seeds import SEEDS
from steppe.tf.dtypes import as_dtype, float32, float64, int32, int64

__getattr__ = module_getattr(__name__)


def set_seed(seed: int | None) -> None:
    """Restarts all draws, those of the functions that are already traced included."""
    seed = None if seed is None else operator.index(seed)
    SEEDS.restart(seed)
    _fallback.set_seed(seed)


hooks.after_seeding.append(set_seed)


def _draw(sampler: Any, key: Tensor, shape: Any, first: Any, second: Any, dtype: Any) -> Tensor:
    dtype = as_dtype(dtype)
    first, second = (x if type(x) in (int, float) else tensor(x, dtype) for x in (first, second))
    whole = xp.broadcast_shapes(shape, np.shape(first), np.shape(second))
    if dtype.is_floating and whole != xp.broadcast_shapes(shape):
        # As in TensorFlow, the parameters' other axes share their draws.
        unit: Tensor = sampler(key, shape, 0, 1, dtype)
        return xp.add(first, unit * (second - first if sampler is random.uniform else second))
    sample: Tensor = sampler(key, shape, first, second, dtype)
    return sample


def _uniform(key: Tensor, shape: Any, minval: Any, maxval: Any, dtype: Any) -> Tensor:
    if as_dtype(dtype).is_floating:
        return _draw(random.uniform, key, shape, minval, 1 if maxval is None else maxval, dtype)
    if maxval is None:
        raise ValueError("uniform: integers need a maxval")
    return _draw(random.randint, key, shape, minval, maxval, dtype)


@op
def uniform(
    shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = float32, seed: int | None = None
) -> Tensor:
    key = SEEDS.next_key(seed, ("uniform", as_dtype(dtype)))
    return _uniform(key, shape, minval, maxval, dtype)


@op
def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, seed: int | None = None
) -> Tensor:
    key = SEEDS.next_key(seed, ("normal", as_dtype(dtype)))
    return _draw(random.normal, key, shape, mean, stddev, dtype)


@op
def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, seed: int | None = None
) -> Tensor:
    key = SEEDS.next_key(seed, ("truncated_normal", as_dtype(dtype)))
    return _draw(random.truncated_normal, key, shape, mean, stddev, dtype)


@op
def gamma(
    shape: Any, alpha: Any, beta: Any = None, dtype: Any = float32, seed: int | None = None
) -> Tensor:
    """`shape` draws for each element of the parameters. `beta` is the inverse scale."""
    whole = (*shape, *xp.broadcast_shapes(np.shape(alpha), np.shape(beta)))
    return _gamma(SEEDS.next_key(seed, ("gamma", as_dtype(dtype))), whole, alpha, beta, dtype)


def _gamma(key: Tensor, shape: Any, alpha: Any, beta: Any, dtype: Any) -> Tensor:
    draws = random.gamma(key, shape, tensor(alpha, dtype), as_dtype(dtype))
    return xp.divide(draws, tensor(1 if beta is None else beta, dtype))


@op
def poisson(shape: Any, lam: Any, dtype: Any = float32, seed: int | None = None) -> Tensor:
    """`shape` draws for each rate."""
    rate, key = tensor(lam, float64), SEEDS.next_key(seed, ("poisson", as_dtype(dtype)))
    return random.poisson(key, (*shape, *rate.shape), rate, as_dtype(dtype))


@op
def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None
) -> Tensor:
    """Only a finite logit is drawn. A row with none gives the number of classes."""
    x, dtype = tensor(logits), as_dtype(dtype or int64)
    return _categorical(
        SEEDS.next_key(seed, ("categorical", x.dtype, dtype)), x, num_samples, dtype
    )


def _categorical(key: Tensor, x: Tensor, num_samples: Any, dtype: Any) -> Tensor:
    is_finite = xp.isfinite(x)
    classes = random.categorical(key, xp.where(is_finite, x, -xp.inf), num_samples, dtype)
    return xp.where(xp.any(is_finite, -1, keepdims=True), classes, x.shape[-1])


@op
def shuffle(value: Any, seed: int | None = None) -> Tensor:
    x = tensor(value)
    return random.shuffle(SEEDS.next_key(seed, ("shuffle", x.dtype)), x)


def _stateless_key(seed: Any) -> Tensor:
    """The upper halves of 64-bit seeds count too."""
    pair = xp.astype(tensor(seed), int64)
    low, high = xp.astype(pair, "uint32"), xp.astype(pair >> 32, "uint32")
    if pair.shape != (2,):
        raise ValueError(f"A stateless op's seed is two integers, not of shape {pair.shape}.")
    return xp.where(xp.any(high != 0), random.fold_in(random.fold_in(low, high[0]), high[1]), low)


@op
def stateless_uniform(
    shape: Any, seed: Any, minval: Any = 0, maxval: Any = None, dtype: Any = float32
) -> Tensor:
    return _uniform(_stateless_key(seed), shape, minval, maxval, dtype)


@op
def stateless_normal(
    shape: Any, seed: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32
) -> Tensor:
    return _draw(random.normal, _stateless_key(seed), shape, mean, stddev, dtype)


@op
def stateless_truncated_normal(
    shape: Any, seed: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32
) -> Tensor:
    return _draw(random.truncated_normal, _stateless_key(seed), shape, mean, stddev, dtype)


@op
def stateless_gamma(
    shape: Any, seed: Any, alpha: Any, beta: Any = None, dtype: Any = float32
) -> Tensor:
    return _gamma(_stateless_key(seed), shape, alpha, beta, dtype)


@op
def stateless_binomial(
    shape: Any, seed: Any, counts: Any, probs: Any, output_dtype: Any = int32
) -> Tensor:
    trials, chance = (xp.astype(tensor(x), float64) for x in (counts, probs))
    draws = random.binomial(_stateless_key(seed), shape, trials, chance, float64)
    return xp.astype(draws, as_dtype(output_dtype))


@op
def stateless_categorical(logits: Any, num_samples: Any, seed: Any, dtype: Any = int64) -> Tensor:
    return _categorical(_stateless_key(seed), tensor(logits), num_samples, as_dtype(dtype))


@op
def split(seed: Any, num: Any = 2) -> Tensor:
    """A row for each new seed."""
    keys = xp.view(random.split(_stateless_key(seed), int(num)), int32)
    return xp.astype(keys, tensor(seed).dtype)


@op
def fold_in(seed: Any, data: Any) -> Tensor:
    key = random.fold_in(_stateless_key(seed), xp.astype(tensor(data), "uint32"))
    return xp.astype(xp.view(key, int32), tensor(seed).dtype)


experimental = namespace(
    f"{__name__}.experimental", stateless_fold_in=fold_in, stateless_split=split
)
