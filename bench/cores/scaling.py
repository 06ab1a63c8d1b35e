"""A step's time by the number of cores: simulated on a described machine, or also timed here."""

from typing import Any

from bench.cores import calibration
from bench.cores.cases import Case, Plan, cases_named, plan_for, planned
from bench.cores.machines import MACHINES
from bench.cores.rates import are_on_one_die, clock_rate
from bench.cores.simulator import Outcome
from bench.runner.workers import Actions
from steppe._engine import plan_overrides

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


def simulated(name: str, kind: str, counts: list[int], steps_to_explain: int) -> dict[str, Any]:
    """For each of the name's cases, the figures by the number of cores."""
    found = {}
    for case in cases_named([name]):
        figures = found[case.name] = {"efficiency": {}, "barriers": {}, "workspace MB": {}}
        least_work = None
        for cores in sorted(counts):
            machine = MACHINES[kind](cores)
            plan = plan_for(case, cores, machine)
            outcome = plan.simulated(machine)
            work = outcome.total() * sum(machine.speeds)
            least_work = least_work or work
            figures["efficiency"][str(cores)] = least_work / work
            figures["barriers"][str(cores)] = float(outcome.barriers)
            figures["workspace MB"][str(cores)] = plan.workspace_bytes / 1e6
            if steps_to_explain:
                print(f"{case.name} on {cores} cores:")
                explain(outcome, steps_to_explain)
    return found


def comparing(counts: list[int], rounds: int) -> Actions:
    """Holds the simulator against real timings, and can fit it to all those taken so far."""
    machine, clock, timings = plan_overrides.machine(), clock_rate(), []

    def compare(name: str) -> dict[str, Any]:
        found = {}
        for case in cases_named([name]):
            figures = found[case.name] = {"real ms": {}, "simulated ms": {}}
            for cores in counts:
                plan, seconds = min((timed(case, cores) for _ in range(rounds)), key=lambda x: x[1])
                timings.append((plan, seconds * clock))
                figures["real ms"][str(cores)] = 1e3 * seconds
                figures["simulated ms"][str(cores)] = 1e3 * plan.simulated(machine).total() / clock
        return found

    return {"compare": compare, "fit": lambda: calibration.fit(timings)}
