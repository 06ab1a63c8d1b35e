"""Strategies. Each rank of an MPI job is one replica. Without MPI there is a single replica."""

from typing import Any, NoReturn

from steppe.tf._missing import module_getattr, namespace
from steppe.tf.distribute._strategy import InputContext as InputContext
from steppe.tf.distribute._strategy import MirroredStrategy as MirroredStrategy
from steppe.tf.distribute._strategy import (
    MultiWorkerMirroredStrategy as MultiWorkerMirroredStrategy,
)
from steppe.tf.distribute._strategy import OneDeviceStrategy as OneDeviceStrategy
from steppe.tf.distribute._strategy import ReduceOp as ReduceOp
from steppe.tf.distribute._strategy import ReplicaContext as ReplicaContext
from steppe.tf.distribute._strategy import Strategy as Strategy
from steppe.tf.distribute._strategy import get_replica_context as get_replica_context
from steppe.tf.distribute._strategy import get_strategy as get_strategy
from steppe.tf.distribute._strategy import has_strategy as has_strategy
from steppe.tf.distribute._strategy import in_cross_replica_context as in_cross_replica_context

_INSTEAD = "use `tf.distribute.MirroredStrategy`, and start the program with mpirun"
__getattr__ = module_getattr(__name__, _INSTEAD)


class CrossDeviceOps:
    """Accepted and ignored: replicas exchange values through MPI."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(kwargs)


HierarchicalCopyAllReduce = NcclAllReduce = ReductionToOneDevice = CrossDeviceOps


class _NoTpu:
    """Raises ValueError, which is how programs find out that there is no TPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.connect()

    @staticmethod
    def connect(*args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(f"steppe does not run on TPUs: {_INSTEAD}.")


TPUStrategy = _NoTpu
cluster_resolver = namespace(f"{__name__}.cluster_resolver", _INSTEAD, TPUClusterResolver=_NoTpu)
experimental = namespace(
    f"{__name__}.experimental",
    _INSTEAD,
    CentralStorageStrategy=MirroredStrategy,
    CommunicationImplementation=namespace(
        f"{__name__}.experimental.CommunicationImplementation",
        AUTO="AUTO",
        NCCL="NCCL",
        RING="RING",
    ),
    CommunicationOptions=CrossDeviceOps,
    MultiWorkerMirroredStrategy=MultiWorkerMirroredStrategy,
    TPUStrategy=_NoTpu,
)
