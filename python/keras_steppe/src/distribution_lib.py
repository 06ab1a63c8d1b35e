"""What `keras.distribution` asks of a backend. Each rank of an MPI job is one device."""

from typing import Any

from steppe import config, distributed

num_processes = distributed.size
process_id = distributed.rank


def list_devices(device_type: str | None = None) -> list[str]:
    kind = "cpu" if config.device() == "cpu" else "gpu"
    if device_type is not None and device_type.lower() != kind:
        return []
    return [f"{kind}:{rank}" for rank in range(distributed.size())]


def get_device_count(device_type: str | None = None) -> int:
    return len(list_devices(device_type))


def initialize(job_addresses: Any, processes: int | None, process: int | None) -> None:
    """Only checks its arguments, since the MPI launcher has connected the ranks already."""
    if processes not in (None, distributed.size()) or process not in (None, distributed.rank()):
        raise ValueError(
            f"This is rank {distributed.rank()} of {distributed.size()}, not {process} of "
            f"{processes}. On the steppe backend, start the processes with mpirun or srun."
        )


def distribute_tensor(tensor: Any, layout: Any) -> Any:
    """Returns the tensor as it is: the compiler shards a step's values."""
    return tensor
