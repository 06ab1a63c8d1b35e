"""TensorFlow's twins of the stages that keep one random order.

Its own shuffle would give another. Of `take` and `skip`, one may run there and one on steppe, and
the two parts would then share rows.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from steppe.tf import _handover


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
