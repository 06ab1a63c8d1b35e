"""Strategies whose replicas are the ranks. A per-replica value is just this rank's tensor."""

import contextlib
import enum
import json
import os
import threading
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import steppe.numpy as xp
from steppe import Tensor, _engine, _tree, distributed
from steppe._overriding import overriding
from steppe._traces import origins
from steppe.tf import _autograph
from steppe.tf._conversion import tensor, tensors_in
from steppe.tf._feeding import DataIterator
from steppe.tf._tensor import adopt
from steppe.tf.distribute import _mirroring


class ReduceOp(enum.StrEnum):
    SUM = "SUM"
    MEAN = "MEAN"


@dataclass(frozen=True)
class InputContext:
    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        size, rest = divmod(global_batch_size, self.num_replicas_in_sync)
        if rest:
            raise ValueError(
                f"{self.num_replicas_in_sync} replicas cannot share a batch of {global_batch_size}."
            )
        return size


class Strategy:
    """The default strategy, which has one replica whatever the number of ranks."""

    num_replicas_in_sync = 1
    cluster_resolver: Any = None
    _replica = 0

    @contextlib.contextmanager
    def scope(self) -> Iterator["Strategy"]:
        is_alone = self.num_replicas_in_sync == 1
        with _entered(self, False), contextlib.nullcontext() if is_alone else _mirroring.scope():
            yield self

    def run(
        self, fn: Callable[..., Any], args: Any = (), kwargs: Any = None, options: Any = None
    ) -> Any:
        def call() -> Any:
            with _entered(self, True):
                return _autograph.callee(fn)(*args, **kwargs or {})

        return call() if self.num_replicas_in_sync == 1 else _mirroring.run(call)

    def reduce(self, reduce_op: str, value: Any, axis: int | None = None) -> Any:
        """Over the replicas, and over an axis of their values if one is given."""
        is_mean = ReduceOp(reduce_op.upper()) is ReduceOp.MEAN
        leaves, structure = _tree.flatten(tensors_in(value))
        sums = self._summed([x if axis is None else xp.sum(x, axis, x.dtype) for x in leaves])
        if is_mean:
            counts = self._summed([tensor(1 if axis is None else x.shape[axis]) for x in leaves])
            sums = [x / xp.astype(n, x.dtype) for x, n in zip(sums, counts, strict=True)]
        return adopt(_tree.unflatten(structure, sums))

    def _summed(self, tensors: list[Tensor]) -> list[Tensor]:
        return tensors if self.num_replicas_in_sync == 1 else distributed.all_reduce(tensors)

    def gather(self, value: Any, axis: int) -> Any:
        return adopt(_tree.map_leaves(lambda x: self._gathered(x, axis), tensors_in(value)))

    def _gathered(self, x: Tensor, axis: int) -> Tensor:
        """Each rank puts its part among zeros, so that the sum has a gradient and can be traced."""
        replicas = range(self.num_replicas_in_sync)
        lengths: Any = [x.shape[axis] * (replica == self._replica) for replica in replicas]
        if len(lengths) > 1:
            lengths = _engine.distributed.largest("the lengths of a gather", lengths)
        widths = [(0, 0)] * x.ndim
        widths[axis] = int(sum(lengths[: self._replica])), int(sum(lengths[self._replica + 1 :]))
        return self._summed([xp.pad(x, widths)])[0]

    def experimental_local_results(self, value: Any) -> tuple[Any]:
        return (value,)

    def experimental_distribute_dataset(self, dataset: Any, options: Any = None) -> Any:
        """Each replica gets its rows of the first rank's batches."""
        return dataset if self.num_replicas_in_sync == 1 else _Shares(dataset)

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[[InputContext], Any], options: Any = None
    ) -> Any:
        count = self.num_replicas_in_sync
        return dataset_fn(InputContext(count, self._replica, count))

    experimental_distribute_datasets_from_function = distribute_datasets_from_function

    def experimental_distribute_values_from_function(self, value_fn: Callable[[Any], Any]) -> Any:
        return value_fn(ReplicaContext(self))


class OneDeviceStrategy(Strategy):
    def __init__(self, device: Any) -> None:
        """`device` is ignored: programs run on steppe's current device."""


class MirroredStrategy(Strategy):
    def __init__(self, devices: Any = None, cross_device_ops: Any = None) -> None:
        self.num_replicas_in_sync, self._replica = distributed.size(), distributed.rank()
        if self.num_replicas_in_sync > 1:
            _mirroring.join_ranks()


class MultiWorkerMirroredStrategy(MirroredStrategy):
    def __init__(self, cluster_resolver: Any = None, communication_options: Any = None) -> None:
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        workers = len(cluster.get("worker", ())) + len(cluster.get("chief", ()))
        if workers > 1 and distributed.size() == 1:
            raise RuntimeError(
                f"TF_CONFIG names {workers} workers, which would each train alone: on steppe, "
                f"start them with `mpirun -n {workers} steppe run ...`."
            )
        super().__init__()
        is_alone = self.num_replicas_in_sync == 1
        self.cluster_resolver = types.SimpleNamespace(
            task_type=None if is_alone else "worker",
            task_id=None if is_alone else self._replica,
            cluster_spec=lambda: types.SimpleNamespace(as_dict=lambda: cluster),
        )


class _Shares:
    """This rank's rows of each batch."""

    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def __iter__(self) -> "_ShareIterator":
        return _ShareIterator(iter(self._batches))

    def __len__(self) -> int:
        return len(self._batches)


class _ShareIterator(DataIterator):
    def __init__(self, batches: Iterator[Any]) -> None:
        super().__init__()
        self._batches = batches

    def _produce(self) -> Any:
        batch = distributed.broadcast(tensors_in(next(self._batches)))
        return adopt(_tree.map_leaves(lambda x: x[distributed.shard(len(x))], batch))


class ReplicaContext:
    def __init__(self, strategy: Strategy) -> None:
        self.strategy, self.num_replicas_in_sync = strategy, strategy.num_replicas_in_sync
        self.replica_id_in_sync_group = strategy._replica

    def all_reduce(self, reduce_op: str, value: Any, options: Any = None) -> Any:
        return self.strategy.reduce(reduce_op, value)

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        return self.strategy.gather(value, axis)


_DEFAULT = Strategy()


class _Context(threading.local):
    strategy = _DEFAULT
    is_replica = True


_context = _Context()


def _entered(strategy: Strategy, is_replica: bool) -> overriding:
    return overriding(_context, strategy=strategy, is_replica=is_replica)


def _current(_: object = None) -> list[Any]:
    return [_context.strategy, _context.is_replica]


origins.settings[_current.__code__] = _current


def get_strategy() -> Strategy:
    strategy: Strategy = _current()[0]
    return strategy


def has_strategy() -> bool:
    return get_strategy() is not _DEFAULT


def in_cross_replica_context() -> bool:
    return not _current()[1]


def get_replica_context() -> ReplicaContext | None:
    return None if in_cross_replica_context() else ReplicaContext(get_strategy())


def replica_count() -> int:
    """The number of replicas that share this code's batch. In a step of `fit` it is 1."""
    strategy, is_replica = _current()
    return int(strategy.num_replicas_in_sync) if is_replica else 1
