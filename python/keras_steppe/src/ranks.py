"""Keras's DataParallel over the ranks of an MPI job.

A step is traced for the whole batch, as in one process, and the engine gives each rank its shard.
Rank 0 is the *leader*, and the others are *followers*.
"""

import contextlib
import random
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from keras.src.backend.common import global_state

from steppe._engine import distributed
from steppe._leader import from_leader

_SETTING = "distribution"
_sees_whole_batch = ContextVar("sees_whole_batch", default=False)


class Share(NamedTuple):
    """This rank's shard of a batch of `total` rows: `rows` rows from `first` on."""

    total: int
    first: int
    rows: int


def are_joined() -> bool:
    """Whether several ranks train one model."""
    distribution = global_state.get_global_attribute(_SETTING)
    return distribution is not None and distribution.num_processes > 1


def is_follower() -> bool:
    """Whether another rank prints and saves for this one."""
    return are_joined() and distributed.rank() > 0


def have_own_data() -> bool:
    """Whether each rank reads different data, as with `auto_shard_dataset=False`."""
    return are_joined() and not global_state.get_global_attribute(_SETTING).auto_shard_dataset


def share_data() -> bool:
    """Whether all ranks read the same batches, and each takes its shard of them."""
    return are_joined() and not have_own_data()


def check_distribution() -> None:
    distribution = global_state.get_global_attribute(_SETTING)
    if are_joined() and not (
        "DataParallel" in (kind.__name__ for kind in type(distribution).__mro__)
        and distribution.device_mesh.devices.size == distributed.size()
    ):
        raise NotImplementedError(
            f"The steppe backend has only DataParallel over all {distributed.size()} ranks, "
            f"not {distribution}."
        )


def share_of(rows: int) -> Share:
    """This rank's shard, given the rows of the batch that it has read."""
    if not have_own_data():
        return Share(rows, *distributed.share_of(rows))
    own = [rows * (rank == distributed.rank()) for rank in range(distributed.size())]
    counts = [int(count) for count in distributed.largest("the sizes of the batches", own)]
    return Share(sum(counts), sum(counts[: distributed.rank()]), rows)


def on_any(question: str, answer: bool) -> bool:
    """Whether `answer` is true on any rank. `question` names this point, for errors."""
    return bool(distributed.largest(question, [answer])[0]) if are_joined() else answer


@contextlib.contextmanager
def sharing_random_generators() -> Iterator[None]:
    """Gives ranks that share data the leader's Python and NumPy random state, for this block."""
    if not share_data():
        yield
        return
    own = random.getstate(), np.random.get_state()  # noqa: NPY002
    _set_generators(*from_leader(lambda: own))
    try:
        yield
    finally:
        if distributed.rank() > 0:
            _set_generators(*own)


def _set_generators(python: Any, numpy: Any) -> None:
    random.setstate(python)
    np.random.set_state(numpy)  # noqa: NPY002


def work_apart() -> bool:
    """Whether each rank computes on its own, as in a user's loop, and not a shard of one step."""
    return are_joined() and not _sees_whole_batch.get()


def random_stream() -> int:
    """A number to fold into random keys, so that ranks that work apart draw different values.

    In a sharded step it is 0, since the rows' positions in the whole batch set the draws apart.
    """
    return distributed.rank() if work_apart() else 0


@contextlib.contextmanager
def seeing_whole_batch() -> Iterator[None]:
    token = _sees_whole_batch.set(True)
    try:
        yield
    finally:
        _sees_whole_batch.reset(token)


@contextlib.contextmanager
def as_if_alone() -> Iterator[None]:
    """Hides the distribution, so that nothing is sharded and no other rank is waited for."""
    distribution: Any = global_state.get_global_attribute(_SETTING)
    global_state.set_global_attribute(_SETTING, None)
    try:
        yield
    finally:
        global_state.set_global_attribute(_SETTING, distribution)
