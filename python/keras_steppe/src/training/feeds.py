"""Chooses what runs a step over the batches of an input."""

from collections.abc import Mapping
from typing import Any

from keras_steppe.src import host_layers, ranks
from keras_steppe.src.training.array_feed import ArrayFeed
from keras_steppe.src.training.arrays import Data, all_arrays, with_class_weights
from keras_steppe.src.training.host_stage import has_strings
from keras_steppe.src.training.leader_batches import arrays_differ
from keras_steppe.src.training.pace import Pace
from keras_steppe.src.training.row_batches import RowBatches
from keras_steppe.src.training.stream_feed import StreamFeed

Feed = ArrayFeed | StreamFeed


def make_feed(
    model: Any,
    data: Data,
    batch_size: int | None,
    steps: int | None,
    steps_per_execution: int,
    shuffle: bool | str = False,
    class_weight: Mapping[int, float] | None = None,
) -> Feed:
    pace = Pace(steps, steps_per_execution)
    needs_host = host_layers.has_any(model) or has_strings(data)
    if all_arrays(data) and not ranks.are_joined() and needs_host:
        data = RowBatches(data, batch_size, steps, shuffle), None, None
    if not all_arrays(data) or ranks.have_own_data() or arrays_differ(data):
        return StreamFeed(data, batch_size, pace, shuffle, class_weight)
    if class_weight is not None:
        data = with_class_weights(data, class_weight)
    return ArrayFeed(data, batch_size, pace, shuffle)
