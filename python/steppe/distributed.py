"""Working together with the other ranks of an MPI job.

A process that mpirun or srun has not started is the only rank, and needs no MPI. All ranks must
make the same calls in the same order; where they do not, each gets a RuntimeError.
"""

from collections.abc import Iterable
from typing import Any, Literal

from steppe import _tree
from steppe._engine import distributed as _ranks
from steppe._engine.distributed import barrier, rank, size

__all__ = ["all_reduce", "barrier", "broadcast", "broadcast_variables", "rank", "shard", "size"]


def all_reduce(values: Any, op: Literal["sum", "mean", "max", "min"] = "sum") -> Any:
    """Combines a tensor, or each tensor of a nest, over the ranks. None stays None.

    A nest travels in a few large buckets, so pass all gradients in one call.
    """
    leaves, structure = _tree.flatten(values)
    return _tree.unflatten(structure, _ranks.all_reduce(leaves, op))


def broadcast(values: Any, root: int = 0) -> Any:
    """Gives every rank the tensors of `root`. The others pass the same shapes and dtypes."""
    leaves, structure = _tree.flatten(values)
    return _tree.unflatten(structure, _ranks.broadcast(leaves, root))


def broadcast_variables(variables: Iterable[Any], root: int = 0) -> None:
    """Gives steppe's or Keras's variables the values that they have on `root`."""
    own = [v.__steppe_variable__() if hasattr(v, "__steppe_variable__") else v for v in variables]
    _ranks.broadcast_variables(own, root)


def shard(rows: int) -> slice:
    """This rank's slice of `rows` rows. With fewer rows than ranks, some slices are empty."""
    first, count = _ranks.share_of(rows)
    return slice(first, first + count)
