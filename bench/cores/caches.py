"""Where one core finds each buffer: by how much it has touched since, and by who had it last."""

from collections.abc import Hashable
from dataclasses import dataclass

from bench.cores.program import Window
from steppe._engine import plan_overrides

# Of the last cache. The rest is lost to conflicts, to code and to other processes.
USABLE_SHARE = 0.75


@dataclass(frozen=True)
class Cut:
    """A buffer in `parts` pieces, each of which `copies` cores take."""

    parts: int = 1
    copies: int = 1
    is_by_columns: bool = False

    def of_whole(self, window: Window, teams: int) -> "Cut":
        """What it comes to, where so many teams each move a window through a part of a buffer."""
        if teams == 1:
            return self
        return Cut(self.parts * teams, self.copies, window.is_strided or self.is_by_columns)

    def found_after(self, held: "Cut", is_written: bool) -> float:
        """The share of its piece that the worst placed core already has."""
        if self.parts * self.copies > held.parts * held.copies or (is_written and held.copies > 1):
            return 0
        is_alike = (self.parts, self.is_by_columns) == (held.parts, held.is_by_columns)
        return 1 if is_alike else 1 / held.parts


@dataclass
class Sources:
    """Bytes that come from beyond a core's first cache."""

    second: float = 0
    shared: float = 0
    # From another core's own caches, and from the last cache where another core left them.
    other_cores: float = 0
    left_by_others: float = 0
    memory: float = 0
    # What `memory` comes to for all cores together.
    all_memory: float = 0


def beyond(distance: float, capacity: float) -> float:
    """The share that a cache has lost, once so much else has gone through it."""
    return min(max(distance / capacity - 0.5, 0), 1)


class Caches:
    """All cores of a step do like work, so one stands for them. The newest entries come last."""

    def __init__(self, machine: plan_overrides.Machine, threads: int, footprint: float) -> None:
        self.machine = machine
        self.sharers = min(machine.shared.cores, threads)
        # What all the last caches hold together.
        self.last_bytes = USABLE_SHARE * machine.shared.bytes * threads / self.sharers
        # Buffers take over the addresses of dead ones, so no distance is greater.
        self.footprint = footprint
        self.keys: list[Hashable] = []
        self.own_bytes: list[float] = []
        self.shared_bytes: list[float] = []
        self.cuts: dict[Hashable, Cut] = {}
        # For each window: among how many teams, and how much its loop has streamed.
        self.origins: dict[Hashable, tuple[Window, int, float]] = {}

    def forget(self, key: Hashable) -> tuple[float, Cut] | None:
        if key not in self.cuts:
            return None
        i = self.keys.index(key)
        del self.keys[i], self.shared_bytes[i]
        return self.own_bytes.pop(i), self.cuts.pop(key)

    def hold(self, key: Hashable, size: float, cut: Cut, busy: int) -> None:
        """`size` is that of this core's piece, and `busy` cores hold such a piece."""
        if (before := self.forget(key)) and before[1] == cut:
            size = max(size, before[0])
        sharers = min(self.sharers, busy)
        self.keys.append(key)
        self.own_bytes.append(size)
        self.shared_bytes.append(size * sharers / min(cut.copies, sharers))
        self.cuts[key] = cut

    def touch(
        self, key: int, size: float, cut: Cut, is_written: bool, busy: int, sources: Sources
    ) -> None:
        own, shared, local = self._find(key, cut, is_written)
        own, shared = min(own, self.footprint), min(shared, self.footprint)
        first, second, last = self.machine.first, self.machine.second, self.machine.shared
        from_memory = beyond(shared, USABLE_SHARE * last.bytes + self.sharers * second.bytes)
        past_second = max(beyond(own, second.bytes / second.cores), from_memory)
        sources.second += size * local * max(beyond(own, first.bytes) - past_second, 0)
        sources.shared += size * local * (past_second - from_memory)
        sources.other_cores += size * (1 - local) * (1 - past_second)
        sources.left_by_others += size * (1 - local) * (past_second - from_memory)
        sources.memory += size * from_memory
        sources.all_memory += size * from_memory * busy / min(cut.copies, self.sharers)
        self.hold(key, size, cut, busy)

    def _find(self, key: int, cut: Cut, is_written: bool) -> tuple[float, float, float]:
        """The distances in this core's caches and in the last one, and the share that was its."""
        if key in self.cuts:
            i = self.keys.index(key)
            local = cut.found_after(self.cuts[key], is_written)
            return sum(self.own_bytes[i:]), sum(self.shared_bytes[i:]), local
        if key not in self.origins:
            return self.footprint, self.footprint, 1
        window, teams, streamed = self.origins[key]
        own, shared, local = self._find(window.whole, cut.of_whole(window, teams), is_written)
        return own + streamed, shared + streamed * self.sharers, local
