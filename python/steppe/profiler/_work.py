"""Compares the work that two runs did. It is counted, so no load on the machine changes it."""

from collections import defaultdict
from dataclasses import dataclass

from steppe.profiler._differences import steady_kernels
from steppe.profiler._format import Document


@dataclass(frozen=True)
class WorkChange:
    # 1.5 if the later run's work would have taken the earlier run half as long again.
    ratio: float = 1.0
    # The factor that brings the later run's times to the machine's speed in the earlier run.
    to_earlier_speed: float = 1.0


@dataclass
class _Kind:
    seconds: float = 0.0
    work: float = 0.0


def compare_work(before: Document, after: Document, scale: float) -> WorkChange:
    """Weighs each kind of kernel by the seconds that a unit of its work took in the earlier run.

    FLOPs, sorted elements and copied bytes could not be added up otherwise. Only a kind that is new
    has to be weighed by the later run's clock.
    """
    old, new = _kinds(before, 1.0), _kinds(after, scale)
    shared = old.keys() & new.keys()
    priced = sum(
        old[key].seconds * (new[key].work / old[key].work if old[key].work else 1.0)
        for key in shared
    )
    measured = sum(new[key].seconds for key in shared)
    earlier = sum(kind.seconds for kind in old.values())
    if not priced or not measured:
        return WorkChange()
    added = sum(new[key].seconds for key in new.keys() - shared) * priced / measured
    return WorkChange((priced + added) / earlier, priced / measured)


def _kinds(run: Document, scale: float) -> dict[tuple[str, str], _Kind]:
    """Across all layers, so that work which only moved to another line is no change."""
    kinds: dict[tuple[str, str], _Kind] = defaultdict(_Kind)
    for kernel in steady_kernels(run):
        unit = next((unit for unit in ("flops", "elements") if kernel[unit]), "bytes")
        kind = kinds[kernel["kernel"], unit]
        kind.seconds += scale * kernel["seconds"]
        kind.work += scale * kernel[unit]
    return kinds
