"""Each case's time by the number of cores: real where this machine has them, else simulated."""

from pathlib import Path

from cores.calibration import Timing
from cores.cases import Case, Plan, plan_for, planned
from cores.machines import CLOCK_RATE, MACHINES
from cores.rates import are_on_one_die, clock_rate
from cores.simulator import Outcome
from steppe._engine import plan_overrides

LINE = "{:24}{:>6}{:>10}{:>14}{:>12}{:>10}{:>10}{:>14}"
# A smaller rise in time is not counted as getting slower.
TIE = 0.02
MOST_ATTEMPTS = 3


def timed(case: Case, cores: int) -> tuple[Plan, float]:
    """A virtual machine's cores move between dies, so the plan is told where they were."""
    on_one_die = are_on_one_die(cores)
    for _ in range(MOST_ATTEMPTS):
        with planned(case, cores) as plan:
            plan.on_one_die, seconds = on_one_die, case.seconds()
        if (on_one_die := are_on_one_die(cores)) == plan.on_one_die:
            break
    return plan, seconds


def explain(outcome: Outcome, count: int) -> None:
    total = outcome.total()
    kinds = outcome.by(lambda _, kind: kind).most_common(8)
    print("   ", ", ".join(f"{kind} {cycles / total:.0%}" for kind, cycles in kinds))
    for step, cycles in outcome.by(lambda step, _: step).most_common(count):
        own = outcome.by(lambda each, kind, step=step: kind if each is step else None)
        del own[None]
        causes = ", ".join(f"{kind} {c / cycles:.0%}" for kind, c in own.most_common(3))
        text = "(outside the program)" if step is None else step.text
        text = text if len(text) < 130 else f"{text[:90]} ... {text[-35:]}"
        print(f"    {cycles / total:4.0%} {text}  [{causes}]")


class Table:
    def __init__(self, machine: str | None, record: Path | None, steps_to_explain: int) -> None:
        """With no `machine`, real cores are timed, and beyond them the nearest kind stands in."""
        self.own = plan_overrides.machine()
        self.real_cores = 0 if machine else len(self.own.speeds)
        self.describe = MACHINES[machine or ("avx512" if self.own.rates.lanes == 16 else "avx2")]
        self.clock_rate = CLOCK_RATE if machine else clock_rate()
        self.record, self.steps_to_explain = record, steps_to_explain
        names = "real ms", "simulated ms", "efficiency", "barriers", "in a team", "workspace MB"
        print(LINE.format("", "cores", *names))

    def add(self, case: Case, counts: list[int]) -> bool:
        """False if more cores make it slower. A real time is compared only with real ones."""
        first, least, never_slower = {}, {}, True
        for cores in counts:
            is_real = cores <= self.real_cores
            machine = self.own if is_real else self.describe(cores)
            seconds = {}
            if is_real:
                plan, seconds["real"] = timed(case, cores)
                if self.record:
                    Timing(plan, seconds["real"] * self.clock_rate).append_to(self.record)
            else:
                plan = plan_for(case, cores, machine)
            outcome = plan.simulated(machine)
            seconds["simulated"] = outcome.total() / self.clock_rate
            capacity = sum(machine.speeds[:cores])
            for source, time in seconds.items():
                first.setdefault(source, time * capacity)
                least[source] = min(least.get(source, time), time)
            source, time = next(iter(seconds.items()))
            is_slower = time > (1 + TIE) * least[source]
            never_slower &= not is_slower
            cells = (
                f"{1e3 * time:.4g}" if is_real else "",
                f"{1e3 * seconds['simulated']:.4g}",
                f"{first[source] / time / capacity:.0%}" + ("" if is_real else " sim."),
                f"{outcome.barriers:.0f}",
                f"{outcome.team_barriers:.0f}",
                f"{plan.workspace_bytes / 1e6:.1f}",
            )
            print(LINE.format(case.name, cores, *cells) + "  slower" * is_slower, flush=True)
            if self.steps_to_explain:
                explain(outcome, self.steps_to_explain)
        return never_slower
