"""The stages that keep one random order have the same one on steppe and in TensorFlow.

Of `take` and `skip`, one may run there and one here, and the two parts must share no rows.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from steppe.tf import _handover

# TensorFlow's seeds are below this, and the other stands for no global seed.
_SEED_LIMIT = 2**31 - 1
_NO_GLOBAL_SEED = 87654321
_BLOCKS = 64


def shuffled(items: Iterator[Any], size: int, global_seed: int | None, seed: int) -> Iterator[Any]:
    """In TensorFlow's order, as the seed may pair these with a data set that it shuffles."""
    key = (_NO_GLOBAL_SEED if global_seed is None else global_seed) % _SEED_LIMIT
    stream = seed % _SEED_LIMIT
    buffer = dict(enumerate(itertools.islice(items, size)))
    for first, word in enumerate(_philox(key, stream if key or stream else _SEED_LIMIT)):
        if not (count := len(buffer)):
            return
        place = first + word % count
        buffer[first], buffer[place] = buffer[place], buffer[first]
        yield buffer.pop(first)
        buffer.update(enumerate(itertools.islice(items, 1), first + count))


def _philox(key: int, stream: int) -> Iterator[int]:
    """The words of Philox-4x32-10 (Salmon and others, 2011)."""
    for first in itertools.count(0, _BLOCKS):
        a = np.arange(first, first + _BLOCKS, dtype="uint64")
        b, c, d = (np.full(_BLOCKS, word, "uint64") for word in (0, stream, 0))
        for n in range(10):
            x, y = a * 0xD2511F53, c * 0xCD9E8D57
            low, high = (key + n * 0x9E3779B9) % 2**32, n * 0xBB67AE85 % 2**32
            a, b, c, d = y >> 32 ^ b ^ low, y % 2**32, x >> 32 ^ d ^ high, x % 2**32
        yield from np.stack([a, b, c, d], 1).ravel().tolist()


def of_shuffle(source: Any, shuffled: Any, mix: Callable[[Iterator[int]], Iterator[int]]) -> Any:
    """Elements of one shape that are in memory are gathered, without Python's time for each."""
    tf, twin, count = _handover.tensorflow(), source._in_tensorflow(), source._count
    is_uniform = all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(twin.element_spec))
    if count <= 0 or not source._in_memory or not is_uniform:
        return read_from(source, shuffled)
    order = tf.constant(np.fromiter(mix(iter(range(count))), "int64"))

    def gathered(*whole: Any) -> Any:
        nest = whole if type(twin.element_spec) is tuple else whole[0]
        return tf.nest.map_structure(lambda x: tf.gather(x, order), nest)

    whole = twin.batch(count, drop_remainder=True)
    return whole.map(tf.autograph.experimental.do_not_convert(gathered)).unbatch()


def read_from(source: Any, dataset: Any) -> Any:
    """It reads steppe's `dataset`, whose elements are those of `source`."""
    data, specs = _handover.tensorflow().data, source._in_tensorflow().element_spec
    twin = data.Dataset.from_generator(dataset.as_numpy_iterator, output_signature=specs)
    count = dataset._count
    return twin.apply(data.experimental.assert_cardinality(count)) if count >= 0 else twin
