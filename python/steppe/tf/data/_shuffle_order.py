"""Gives a seeded shuffle the same order on steppe as in TensorFlow.

A `take` and a `skip` of one shuffle may run on different sides, and must still share no rows. Two
shuffles with the same seed must likewise stay paired.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from steppe.tf import _fallback

# TensorFlow reduces seeds modulo the first number, and uses the second if no global seed is set.
_SEED_LIMIT = 2**31 - 1
_NO_GLOBAL_SEED = 87654321
_FIRST_BLOCKS, _MOST_BLOCKS = 64, 4096
_PHILOX = 1  # TensorFlow's number for it.


def seeds_of(global_seed: int | None, seed: int) -> tuple[int, int]:
    """The pair of seeds that TensorFlow gives an op."""
    key = (_NO_GLOBAL_SEED if global_seed is None else global_seed) % _SEED_LIMIT
    stream = seed % _SEED_LIMIT
    return key, stream if key or stream else _SEED_LIMIT


def shuffled(items: Iterator[Any], size: int, seeds: tuple[int, int]) -> Iterator[Any]:
    """In TensorFlow's order: the oldest item of a ring moves to the place of the one drawn."""
    words = itertools.chain.from_iterable(_words(seeds))
    ring, oldest = list(itertools.islice(items, size)), 0
    for following, word in zip(items, words, strict=False):
        place = (oldest + word) % size
        yield ring[place]
        ring[place] = ring[oldest]
        ring[oldest] = following
        oldest = (oldest + 1) % size
    ring = (ring[oldest:] + ring[:oldest])[::-1]
    for count, word in zip(range(len(ring), 0, -1), words, strict=False):
        place = ~(word % count)
        yield ring[place]
        ring[place] = ring[-1]
        ring.pop()


def _words(seeds: tuple[int, int]) -> Iterator[list[int]]:
    first, count = 0, _FIRST_BLOCKS
    while True:
        yield _philox(seeds, first, count)
        first, count = first + count, min(2 * count, _MOST_BLOCKS)


def _philox(seeds: tuple[int, int], first: int, count: int) -> list[int]:
    """Four words for each block of Philox-4x32-10 (Salmon and others, 2011)."""
    (key, stream), mask = seeds, 2**32 - 1
    blocks = np.arange(first, first + count, dtype="uint64")
    a, b = blocks & mask, blocks >> 32
    c, d = (np.full(count, word, "uint64") for word in (stream, 0))
    for n in range(10):
        x, y = a * 0xD2511F53, c * 0xCD9E8D57
        low, high = (key + n * 0x9E3779B9) & mask, n * 0xBB67AE85 & mask
        a, b, c, d = y >> 32 ^ b ^ low, y & mask, x >> 32 ^ d ^ high, x & mask
    words: list[int] = np.stack([a, b, c, d], 1).ravel().tolist()
    return words


class Passes:
    """Numbers the passes of a seeded shuffle, on whichever side they run.

    As in TensorFlow, pass n is seeded by the words 2n and 2n + 1 of the shuffle's own seeds. Each
    iterator reserves its numbers, so it does not matter how far the last one had read ahead.
    """

    def __init__(self, seeds: tuple[int, int]) -> None:
        self._seeds = seeds
        self._reserved = self._next = 0
        # A variable of TensorFlow's, which replaces `_next` once TensorFlow runs the shuffle too.
        self._variable: Any = None

    def reserve(self, count: int) -> None:
        self._next, self._reserved = self._reserved, (self._reserved + count) % 2**62
        if self._variable is not None:
            self._variable.assign(self._next)

    def next_seed(self) -> int:
        """The next pass's two seeds, in one number."""
        self._next += 1
        after = self._next if self._variable is None else int(self._variable.assign_add(1))
        block, half = divmod(after - 1, 2)
        words = _philox(self._seeds, block, 1)
        return words[2 * half] << 32 | words[2 * half + 1]

    def in_tensorflow(self, source: Any, size: int) -> Any:
        """The shuffle of one of TensorFlow's data sets."""
        tf = _fallback.tensorflow()
        extras, (key, stream) = tf.data.experimental, self._seeds
        with tf.init_scope():
            self._variable = tf.Variable(self._next, trainable=False, dtype=tf.int64)

        def one_pass(_: Any) -> Any:
            number = self._variable.assign_add(1) - 1
            words = tf.raw_ops.StatelessRandomUniformFullIntV2(
                shape=[2, 2],
                key=tf.constant([key], tf.uint64),
                counter=tf.cast(tf.stack([number // 2, stream]), tf.uint64),
                alg=_PHILOX,
                dtype=tf.uint32,
            )
            seeds = tf.cast(words, tf.int64)[number % 2]
            # `Dataset.shuffle` takes only one of the two seeds.
            variant = tf.raw_ops.ShuffleDataset(
                input_dataset=extras.to_variant(source),
                buffer_size=size,
                seed=seeds[0],
                seed2=seeds[1],
                reshuffle_each_iteration=False,
                **source._flat_structure,
            )
            return extras.from_variant(variant, source.element_spec)

        tf_dataset = tf.data.Dataset.range(1).flat_map(one_pass).with_options(source.options())
        if (count := source.cardinality()) == tf.data.UNKNOWN_CARDINALITY:
            return tf_dataset
        return tf_dataset.apply(extras.assert_cardinality(count))


def of_shuffle(source: Any, shuffled: Any, mix: Callable[[Iterator[int]], Iterator[int]]) -> Any:
    """A fixed shuffle in TensorFlow. Uniform data in memory is gathered, with no Python per row."""
    tf, tf_dataset, count = _fallback.tensorflow(), source._in_tensorflow(), source._count
    is_uniform = all(
        spec.shape.is_fully_defined() for spec in tf.nest.flatten(tf_dataset.element_spec)
    )
    if count <= 0 or not source._in_memory or not is_uniform:
        return read_from(source, shuffled)
    order = tf.constant(np.fromiter(mix(iter(range(count))), "int64"))

    def gathered(*whole: Any) -> Any:
        nest = whole if type(tf_dataset.element_spec) is tuple else whole[0]
        return tf.nest.map_structure(lambda x: tf.gather(x, order), nest)

    whole = tf_dataset.batch(count, drop_remainder=True)
    return whole.map(tf.autograph.experimental.do_not_convert(gathered)).unbatch()


def read_from(source: Any, dataset: Any) -> Any:
    """A TensorFlow data set that reads steppe's `dataset`, with the element specs of `source`."""
    data, specs = _fallback.tensorflow().data, source._in_tensorflow().element_spec
    tf_dataset = data.Dataset.from_generator(dataset._for_generator, output_signature=specs)
    count = dataset._count
    return (
        tf_dataset.apply(data.experimental.assert_cardinality(count)) if count >= 0 else tf_dataset
    )
