"""Devices and switches. A switch that has no meaning on steppe only remembers its value."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import steppe
from steppe import _products
from steppe.tf._missing import module_getattr, namespace

__getattr__ = module_getattr(__name__)


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


class _Devices(list[Any]):
    """A list of devices that explains an IndexError, as programs take `gpus[0]` unchecked."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int) and not self:
            raise IndexError(
                "This program takes a GPU from an empty list of devices: "
                + (
                    _UNASKED
                    if steppe.config.gpus()
                    else "this machine has no GPU that steppe can use."
                )
            )
        return super().__getitem__(key)


_UNASKED = "set STEPPE_DEVICE=cuda to use this machine's."
_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")
_NEEDLESS = "leave the call out, or see `steppe.config` for steppe's own settings"


def _switch(value: Any) -> tuple[Callable[[], Any], Callable[..., None]]:
    """A getter and a setter. TensorFlow's setters differ in the name of their one argument."""

    def set_value(*args: Any, **kwargs: Any) -> None:
        nonlocal value
        (value,) = (*args, *kwargs.values())

    return lambda: value, set_value


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return _Devices(x for x in (_CPU, *_gpus()) if device_type in (None, x.device_type))


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The CPU, and the one card that programs run on."""
    in_use = steppe.config.device()
    visible = [_CPU, *(gpu for gpu, name in _gpus().items() if name == in_use)]
    return _Devices(device for device in visible if device_type in (None, device.device_type))


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    kinds = [device.device_type for device in get_visible_devices(device_type)]
    return _Devices(LogicalDevice(f"/device:{kind}:0", kind) for kind in kinds)


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Programs then run on the first of these GPUs, or on the CPU if there is none."""
    devices = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    for device in devices:
        _check_device(device)
    if device_type in (None, "GPU") and (gpus := _gpus()):
        names = [gpus[device] for device in devices if device in gpus] or ["cpu"]
        # With all cards visible, each rank takes its own.
        steppe.config.set_device("cuda" if set(names) == set(gpus.values()) else names[0])


def set_logical_device_configuration(device: PhysicalDevice, logical_devices: Any) -> None:
    """Does not split the device. The sum of the limits, in MB, bounds a program's memory."""
    _check_device(device)
    _configurations[device] = list(logical_devices)
    if limit := sum(each.memory_limit or 0 for each in _configurations[device]):
        steppe.config.memory_limit = int(limit * 2**20)


def get_logical_device_configuration(device: PhysicalDevice) -> Any:
    _check_device(device)
    return _configurations.get(device)


def _set_optimizer_options(options: dict[str, Any]) -> None:
    """Only automatic mixed precision has an effect: it runs products in bfloat16."""
    _optimizer_options.update(options)
    mixed = [on for name, on in _optimizer_options.items() if name.startswith("auto_mixed_prec")]
    _products.set_in_bfloat16(any(mixed))


def _gpus() -> dict[PhysicalDevice, str]:
    """steppe's name for each GPU. Empty unless CUDA was asked for, so listing takes no card."""
    asked = [os.environ.get("STEPPE_DEVICE", ""), steppe.config.device()]
    if not any(name.startswith(("auto", "cuda", "gpu")) for name in asked):
        return {}
    names = enumerate(steppe.config.gpus())
    return {PhysicalDevice(f"/physical_device:GPU:{i}", "GPU"): name for i, name in names}


def _check_device(device: Any) -> None:
    if device not in list_physical_devices():
        raise ValueError(f"{device!r} is not among tf.config.list_physical_devices().")


def _get_device_details(device: PhysicalDevice) -> dict[str, str]:
    _check_device(device)
    return {} if device == _CPU else {"device_name": _gpus()[device]}


def _get_memory_growth(device: PhysicalDevice) -> bool:
    _check_device(device)
    return True


def _set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """steppe never reserves memory ahead of need."""
    _check_device(device)


def _set_intra_op_threads(num_threads: int) -> None:
    """0 leaves the choice to steppe."""
    steppe.config.set_threads(num_threads or _DEFAULT_THREADS)


_DEFAULT_THREADS = steppe.config.threads()
functions_run_eagerly, run_functions_eagerly = _switch(False)
experimental_functions_run_eagerly = functions_run_eagerly
experimental_run_functions_eagerly = run_functions_eagerly
get_soft_device_placement, set_soft_device_placement = _switch(True)
_get_jit, _set_jit = _switch(False)
_get_inter_op_threads, _set_inter_op_threads = _switch(0)
_optimizer_options: dict[str, Any] = {}
_configurations: dict[PhysicalDevice, list[Any]] = {}

experimental = namespace(
    f"{__name__}.experimental",
    _NEEDLESS,
    list_physical_devices=list_physical_devices,
    list_logical_devices=list_logical_devices,
    get_visible_devices=get_visible_devices,
    set_visible_devices=set_visible_devices,
    VirtualDeviceConfiguration=LogicalDeviceConfiguration,
    get_virtual_device_configuration=get_logical_device_configuration,
    set_virtual_device_configuration=set_logical_device_configuration,
    get_device_details=_get_device_details,
    get_memory_growth=_get_memory_growth,
    set_memory_growth=_set_memory_growth,
    enable_op_determinism=lambda: None,
    enable_tensor_float_32_execution=lambda enabled: steppe.config.set_allow_tf32(bool(enabled)),
    tensor_float_32_execution_enabled=steppe.config.get_allow_tf32,
)
optimizer = namespace(
    f"{__name__}.optimizer",
    _NEEDLESS,
    get_jit=lambda: "autoclustering" if _get_jit() else "",
    set_jit=_set_jit,
    get_experimental_options=_optimizer_options.copy,
    set_experimental_options=_set_optimizer_options,
)
threading = namespace(
    f"{__name__}.threading",
    _NEEDLESS,
    get_intra_op_parallelism_threads=steppe.config.threads,
    set_intra_op_parallelism_threads=_set_intra_op_threads,
    get_inter_op_parallelism_threads=_get_inter_op_threads,
    set_inter_op_parallelism_threads=_set_inter_op_threads,
)
