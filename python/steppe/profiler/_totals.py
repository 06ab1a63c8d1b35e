"""A profile's kernels, added up by layer, pass or precision."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from steppe.profiler._format import Document

Key = TypeVar("Key", bound=Hashable)


@dataclass
class Total:
    kernels: list[Document] = field(default_factory=list)
    seconds: float = 0.0
    forward: float = 0.0
    backward: float = 0.0
    flops: float = 0.0
    memory_bytes: float = 0.0

    def add(self, kernel: Document) -> None:
        self.kernels.append(kernel)
        self.seconds += kernel["seconds"]
        self.forward += kernel["seconds"] * (not kernel["backward"])
        self.backward += kernel["seconds"] * kernel["backward"]
        self.flops += kernel["flops"]
        self.memory_bytes += kernel["memory_bytes"]

    @property
    def precisions(self) -> str:
        return ", ".join(sorted({kernel["precision"] for kernel in self.kernels} - {""}))

    def share_of_peak(self, machine: Document) -> float | None:
        """The time that its products would take at the machine's peak, over its own."""
        peaks = machine["peak_flops"]
        known = [kernel for kernel in self.kernels if peaks.get(kernel["precision"])]
        return ratio(sum(k["flops"] / peaks[k["precision"]] for k in known), self.seconds)


def totals_by(kernels: Iterable[Document], key: Callable[[Document], Key]) -> dict[Key, Total]:
    """The costliest first, without those that took no time."""
    totals: dict[Key, Total] = defaultdict(Total)
    for kernel in kernels:
        totals[key(kernel)].add(kernel)
    ranked = sorted(totals.items(), key=lambda item: -item[1].seconds)
    return {name: total for name, total in ranked if total.seconds > 0}


def products(run: Document) -> list[Document]:
    return [kernel for kernel in run["kernels"] if kernel["flops"] > 0]


def layer_of(kernel: Document) -> str:
    return str(kernel["layer"] or "(no name)")


def pass_of(kernel: Document) -> str:
    return "backward" if kernel["backward"] else "forward"


def ratio(amount: float, whole: float) -> float | None:
    """None unless there is some of both."""
    return amount / whole if amount > 0 and whole > 0 else None
