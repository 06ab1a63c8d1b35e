"""What a program costs in figures that depend neither on timing nor on this machine."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from unittest import mock

import keras
import numpy as np

import steppe
from bench.workloads import keras_models as workloads
from steppe._engine import plan_overrides


@dataclass(frozen=True)
class Machine:
    threads: int
    cache_bytes: int


# Their instruction set is the one that every build has. Plans do not depend on it.
ISA = "baseline"
MACHINES = {
    "2 threads, 512 KiB": Machine(2, 512 << 10),
    "2 threads, 1 MiB": Machine(2, 1 << 20),
    "8 threads, 2 MiB": Machine(8, 2 << 20),
}


def blank_fashion(split: str) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((60_000, 784), "uint8"), np.zeros(60_000, "int32")


@contextlib.contextmanager
def planned_for(machine: Machine, skips_runs: bool = True) -> Iterator[None]:
    """Programs compile for `machine` and are counted. Unless they run, all results are zeros.

    Counts do not depend on values, so the workloads' data is blank too.
    """
    config = steppe.config
    steppe.evaluate()
    with contextlib.ExitStack() as undo:
        undo.enter_context(mock.patch.object(workloads, "fashion", blank_fashion))
        undo.enter_context(mock.patch.object(workloads, "normal", lambda *s: np.zeros(s, "f")))
        undo.callback(keras.config.set_dtype_policy, keras.config.dtype_policy())
        undo.callback(config.set_threads, config.threads())
        undo.callback(config.set_isa, config.isa())
        undo.callback(plan_overrides.end)
        undo.callback(steppe.evaluate)
        config.set_threads(machine.threads)
        config.set_isa(ISA)
        plan_overrides.begin(machine.cache_bytes, skips_runs)
        yield


Counts = dict[str, float]
WORK = ("product_flops", "elements", "bytes", "memory_bytes")


def counted(action: Callable[[], object]) -> Counts:
    """How far `action()` moves each counter, and the planned peak of what it compiles."""
    steppe.evaluate()
    plan_overrides.take_planned_peak()
    before = steppe.config.counters()
    action()
    steppe.evaluate()
    after = steppe.config.counters()
    names = (*WORK, "traces", "programs_compiled", "programs_run")
    counts = {name: getattr(after, name) - getattr(before, name) for name in names}
    return counts | {"peak_bytes": plan_overrides.take_planned_peak()}
