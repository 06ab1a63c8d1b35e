"""Keras's random ops. A Keras seed, two uint32, serves as the engine's key."""

from typing import Any

from keras.src.backend.common import standardize_dtype
from keras.src.random.seed_generator import SeedGenerator as SeedGenerator
from keras.src.random.seed_generator import draw_seed as draw_seed
from keras.src.random.seed_generator import make_default_seed as make_default_seed

from keras_steppe.src import ranks
from keras_steppe.src.conversion import convert_to_tensor, to_float
from steppe import Tensor, random


def seed_dtype() -> str:
    return "uint32"


def _key(seed: Any) -> Tensor:
    key = convert_to_tensor(seed if isinstance(seed, Tensor) else draw_seed(seed), seed_dtype())
    stream = ranks.random_stream() if seed is None or isinstance(seed, SeedGenerator) else 0
    return random.fold_in(key, stream) if stream else key


def _draw(sampler: Any, shape: Any, *parameters: Any, dtype: Any, seed: Any) -> Tensor:
    """The parameters keep their precision, as the sampler converts them to its working dtype."""
    sample: Tensor = sampler(_key(seed), shape, *parameters, standardize_dtype(dtype))
    return sample


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return _draw(random.uniform, shape, minval, maxval, dtype=dtype, seed=seed)


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return _draw(random.normal, shape, mean, stddev, dtype=dtype, seed=seed)


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return _draw(random.truncated_normal, shape, mean, stddev, dtype=dtype, seed=seed)


def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    return _draw(random.gamma, shape, alpha, dtype=dtype, seed=seed)


def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    return _draw(random.beta, shape, alpha, beta, dtype=dtype, seed=seed)


def binomial(
    shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None
) -> Tensor:
    return _draw(random.binomial, shape, counts, probabilities, dtype=dtype, seed=seed)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Tensor:
    """Bounds that are floats are rounded towards zero."""
    bounds = (
        int(x) if type(x) in (int, float) else convert_to_tensor(x, "int64")
        for x in (minval, maxval)
    )
    return _draw(random.randint, shape, *bounds, dtype=dtype, seed=seed)


def categorical(logits: Any, num_samples: int, dtype: Any = "int32", seed: Any = None) -> Tensor:
    return random.categorical(_key(seed), to_float(logits), num_samples, standardize_dtype(dtype))


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Tensor:
    return random.shuffle(_key(seed), convert_to_tensor(x), axis)


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Tensor:
    x = to_float(inputs)
    if not isinstance(rate, int | float):
        rate = convert_to_tensor(rate, x.dtype)
    elif rate == 0:
        return x
    return random.dropout(_key(seed), x, rate, noise_shape)
