"""Follows a lowered program along its slowest path on a described machine. See docs/cores.md."""

import heapq
import json
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.cores.caches import Caches, Cut, Sources
from bench.cores.kernels import work_of
from bench.cores.program import Program, Step
from steppe._engine import plan_overrides

FACTORS_FILE = Path(__file__).with_name("factors.json")
# For each instruction set that has been fitted, what each kind of cycles is multiplied by.
FACTORS = json.loads(FACTORS_FILE.read_text())
# These follow from the machine's rates alone.
UNFITTED = {"bandwidth", "barriers"}
# A product fetches while it multiplies, so it waits for about this share of the time.
EXPOSED_IN_PRODUCTS = 0.4
# Threads claim a step's work in tiles of about this many cycles, up to a few each.
CYCLES_A_TILE, MOST_TILES_A_THREAD = 16_000, 4


def factors_of(machine: plan_overrides.Machine) -> dict[str, float]:
    return FACTORS["avx512" if machine.rates.lanes == 16 else "avx2"]


@dataclass
class Outcome:
    factors: dict[str, float]
    # Before the factors, by step and kind.
    cycles: Counter[tuple[Step | None, str]] = field(default_factory=Counter)
    # On the slowest path: those outside all row blocks, and those of one team inside them.
    barriers: float = 0
    team_barriers: float = 0

    def by(self, key: Callable[[Step | None, str], object]) -> Counter:
        totals = Counter()
        for (step, kind), cycles in self.cycles.items():
            totals[key(step, kind)] += cycles * self.factors.get(kind, 1)
        return totals

    def total(self) -> float:
        return self.by(lambda *_: None)[None]


@dataclass(frozen=True)
class Scope:
    # Those of the team that runs it.
    speeds: tuple[float, ...]
    runs: float
    depth: int = 0
    # For each level of row blocks around it: how many teams, and what each has for itself.
    levels: tuple[tuple[int, frozenset[int]], ...] = ()

    @property
    def teams(self) -> int:
        return math.prod(teams for teams, _ in self.levels)

    def teams_sharing(self, buffer: int) -> int:
        return math.prod(teams for teams, private in self.levels if buffer not in private)


def rounds_of(tiles: int, speeds: list[float] | tuple[float, ...]) -> float:
    """When the last of equal tiles ends, if whoever is free claims the next."""
    if min(speeds) == max(speeds):
        return math.ceil(tiles / len(speeds)) / speeds[0]
    free = [(0.0, -speed) for speed in speeds]
    heapq.heapify(free)
    for _ in range(tiles):
        time, speed = free[0]
        heapq.heapreplace(free, (time - 1 / speed, speed))
    return max(free)[0]


class Simulation:
    def __init__(
        self,
        program: Program,
        machine: plan_overrides.Machine,
        threads: int,
        peak: int,
        on_one_die: bool,
    ) -> None:
        self.program, self.machine, self.rates = program, machine, machine.rates
        self.caches = Caches(machine, threads, peak)
        rates = machine.rates
        self.passed_bytes = rates.passed_bytes_on_one_die if on_one_die else rates.passed_bytes
        self.nearness = rates.barrier_on_one_die / rates.barrier if on_one_die else 1
        self.outcome = Outcome(factors_of(machine))
        self.works = {}

    def shortfall(self, cycles: dict[str, float], least: float) -> float:
        factors = self.outcome.factors
        return max(least - sum(each * factors.get(kind, 1) for kind, each in cycles.items()), 0)

    def charge(self, step: Step, kind: str, cycles: float) -> None:
        self.outcome.cycles[step, kind] += cycles

    def meet(self, step: Step, threads: int, scope: Scope) -> None:
        if threads == 1:
            return
        self.charge(
            step, "barriers", scope.runs * self.nearness * self.machine.barrier_cycles(threads)
        )
        if scope.teams == 1:
            self.outcome.barriers += scope.runs
        else:
            self.outcome.team_barriers += scope.runs

    def run(self, steps: list[Step], scope: Scope) -> None:
        for step in steps:
            if not step.bodies:
                self.run_kernel(step, scope)
            elif step.kernel == "row":
                self.run_row_blocks(step, scope)
            elif step.kernel == "cond":
                self.run(max((body.steps for body in step.bodies), key=len), scope)
            else:
                (length,) = step.numbers(r"over (\d+) steps", 1)
                self.repeat(step, step.bodies[0].steps, length, scope, 1)

    def run_kernel(self, step: Step, scope: Scope) -> None:
        if step not in self.works:
            self.works[step] = work_of(step, self.rates)
        work, threads, rates = self.works[step], step.threads, self.rates
        busy, sources = threads * scope.teams, Sources()
        # A chain updates variables where they lie.
        results = self.program.results if step.kernel == "map" else ()
        updated = {use.bytes for use in step.uses if use.buffer in results}
        updated &= {use.bytes for use in step.uses if use.buffer < self.program.parameters}
        for use, size, cut in work.uses:
            if use.bytes in updated and use.buffer in results:
                continue
            is_updated = use.bytes in updated and use.buffer < self.program.parameters
            cut = replace(cut, copies=cut.copies * scope.teams_sharing(use.buffer))
            self.caches.touch(use.buffer, size, cut, use.is_written or is_updated, busy, sources)
        if scope.runs == 0:
            return

        speeds = scope.speeds[:threads]
        each = min(max(int(sum(work.cycles.values()) / CYCLES_A_TILE), 1), MOST_TILES_A_THREAD)
        tiles = work.tiles or threads * each
        rounds = rounds_of(tiles, speeds) * threads / tiles
        cycles = {kind: rounds * each for kind, each in work.cycles.items()}
        waits = {
            "second cache": sources.second / rates.second_bytes / 2,
            "shared cache": sources.shared / rates.shared_bytes,
            "other cores": sources.other_cores / self.passed_bytes,
            "left by other cores": sources.left_by_others / self.passed_bytes,
            "memory": sources.memory / rates.memory_bytes,
        }
        if step.kernel == "product":
            waits = {f"{kind} in products": EXPOSED_IN_PRODUCTS * c for kind, c in waits.items()}
        cycles |= waits
        least = sources.all_memory / self.machine.memory_bytes_a_cycle(busy)
        cycles["bandwidth"] = self.shortfall(cycles, least) * (busy > 1)
        for kind, each in cycles.items():
            self.charge(step, kind, scope.runs * each / work.period)
        self.charge(step, "kernels' starts", scope.runs * rates.kernel_start)
        self.meet(step, threads, replace(scope, runs=scope.runs * work.barriers / work.period))

    def run_row_blocks(self, step: Step, scope: Scope) -> None:
        rows, blocks = step.numbers(r"(\d+) rows in (\d+) blocks")
        teams, size = step.numbers(r" on (\d+) teams? of (\d+)", step.threads, 1)
        members = [scope.speeds[team * size : (team + 1) * size] for team in range(teams)]
        # The first team, which is the fastest, is the one that is followed.
        rounds = rounds_of(blocks, [sum(each) / sum(members[0]) for each in members])
        level = teams, self.program.private_to_teams(step, scope.depth + 1)
        inner = replace(scope, speeds=members[0], levels=(*scope.levels, level))
        # Some blocks have one row more. The busiest team has at least its share of those.
        larger = min(math.ceil(rows % blocks * rounds / blocks), rounds)
        self.repeat(step, step.bodies[0].steps, rounds - larger, inner, teams)
        self.repeat(step, step.bodies[-1].steps, larger, inner, teams)
        self.meet(step, teams * size, scope)

        copies, each = step.numbers(r"adding (\d+) copies of (\d+) bytes", 1, 0)
        if copies > 1:
            self.add_copies(step, copies * each, teams * size, scope)

    def add_copies(self, step: Step, size: int, holders: int, scope: Scope) -> None:
        """The teams clear the copies of a region's sums, and then all threads add them up."""
        machine, rates = self.machine, self.rates
        worth = int(size / rates.copied_bytes / machine.least_cycles_a_thread)
        adders = min(max(worth, 1), len(scope.speeds))
        each = size / adders + size / holders
        cycles = {
            "adding copies": each / rates.shared_bytes,
            "passing copies": each * (1 - 1 / holders) / self.passed_bytes,
        }
        if size * scope.teams > self.caches.last_bytes:
            least = 3 * size * scope.teams / machine.memory_bytes_a_cycle(holders * scope.teams)
            cycles["bandwidth"] = self.shortfall(cycles, least)
        for kind, amount in cycles.items():
            self.charge(step, kind, scope.runs * amount)
        self.meet(step, adders, scope)

    def repeat(self, loop: Step, steps: list[Step], count: float, scope: Scope, teams: int) -> None:
        """Follows the first iteration, and a second one that stands for all the rest."""
        if count <= 0:
            return
        caches, depth = self.caches, scope.depth + 1
        reached = {each for buffer in loop.used for each in self.program.chain_of(buffer)}
        windows = {
            part: window
            for part, window in self.program.windows.items()
            if window.depth == depth and part in reached
        }
        streamed, pieces = 0.0, {}
        for runs in (min(count, 1), count - 1):
            if runs <= 0 or (pieces and scope.runs == 0):
                break
            caches.origins |= {part: (each, teams, streamed) for part, each in windows.items()}
            self.run(steps, replace(scope, runs=scope.runs * runs, depth=depth))
            pieces = {part: piece for part in windows if (piece := caches.forget(part))}
            streamed = count / 2 * sum(size for size, _ in pieces.values())
        self.charge(loop, "loops", scope.runs * count * (20 + 5 * len(windows)))
        for part, (size, cut) in pieces.items():
            window, busy = windows[part], scope.teams * len(scope.speeds)
            caches.hold(window.whole, size * count, cut.of_whole(window, teams), busy)


def simulate(
    dump: str,
    machine: plan_overrides.Machine,
    threads: int,
    peak: int,
    copied: int = 0,
    on_one_die: bool = False,
) -> Outcome:
    """One run in a steady series. The caller has just written `copied` bytes of its inputs."""
    program = Program(dump)
    simulation = Simulation(program, machine, threads, peak, on_one_die)
    speeds = tuple(machine.speeds[:threads])
    simulation.run(program.steps, Scope(speeds, runs=0))
    if copied:
        simulation.caches.hold(0, copied, Cut(), 1)
    simulation.run(program.steps, Scope(speeds, runs=1))
    simulation.charge(None, "waking", 10_000 * (simulation.outcome.barriers > 0 and copied > 0))
    return simulation.outcome
