"""The steps whose scaling is measured or simulated: the workloads', and the survey's."""

import ast
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import keras
import numpy as np

import steppe
from bench.cores.machines import CORES_OF_A_DIE
from bench.cores.simulator import Outcome, simulate
from bench.runner.timing import durations
from bench.workloads import keras_models as workloads
from bench.workloads import survey
from steppe._engine import plan_overrides

SECONDS_TO_TIME, FEWEST_TIMINGS = 0.05, 3
# A workload's epoch has at most so many batches, and about so many bytes.
MOST_BATCHES, EPOCH_BYTES = 200, 20e6


@dataclass
class Case:
    name: str
    # "fit", or one of the survey's phases, each step of which is a call from Python.
    caller: str
    input_bytes: int
    step: Callable[[], object]
    seconds: Callable[[], float]


@dataclass
class Plan:
    """All that the simulator is told of a case."""

    name: str
    caller: str
    input_bytes: int
    threads: int
    dump: str
    peak_bytes: int
    workspace_bytes: int
    on_one_die: bool

    def simulated(self, machine: plan_overrides.Machine) -> Outcome:
        is_called = self.caller != "fit"
        outcome = simulate(
            self.dump,
            machine,
            self.threads,
            self.peak_bytes,
            self.input_bytes * is_called,
            self.on_one_die,
        )
        # A batch loop gathers on all threads.
        copied = self.input_bytes / (1 if is_called else self.threads)
        outcome.cycles[None, "copying inputs"] = copied / machine.rates.far_bytes
        if is_called:
            outcome.cycles[None, f"Python's {self.caller}"] = 100_000
            outcome.cycles[None, "Python's arguments"] = 1000 * int(self.dump.split()[1])
        return outcome


def least_seconds(step: Callable[[], object]) -> float:
    return min(durations(step, SECONDS_TO_TIME, FEWEST_TIMINGS))


def of_survey(seed: int) -> Iterator[Case]:
    drawn = survey.draw(seed)
    size = 4 * drawn.batch * int(np.prod(drawn.shape))
    for phase, step in survey.steps(drawn).items():
        yield Case(f"{seed} {phase}", phase, size, step, lambda step=step: least_seconds(step))


def of_workload(text: str) -> Case:
    name, *settings = text.split(",")
    options = {key: ast.literal_eval(value) for key, value in (s.split("=") for s in settings)}
    fewer = {"rows": 20_480, "held_out": 1} if name == "mlp" else {}
    model, data = workloads.WORKLOADS[name](**fewer | options)
    batch, arrays = data["batch_size"], (data["x"], data["y"])
    size = sum(array[:batch].nbytes for array in keras.tree.flatten(arrays))
    rows = len(keras.tree.flatten(arrays)[0])
    batches = min(rows // batch, MOST_BATCHES, int(EPOCH_BYTES // size) + 1)
    first, epoch = (
        keras.tree.map_structure(lambda a, n=n: a[: n * batch], arrays) for n in (1, batches)
    )

    def seconds() -> float:
        clock = workloads.EpochClock()
        model.fit(*epoch, batch_size=batch, epochs=2, verbose=0, callbacks=[clock])
        return min(clock.seconds) / batches

    return Case(text, "fit", size, lambda: model.make_train_function()(first), seconds)


def cases_named(names: list[str]) -> Iterator[Case]:
    for name in names:
        yield from of_survey(int(name)) if name.isdigit() else [of_workload(name)]


@contextlib.contextmanager
def planned(
    case: Case, threads: int, machine: plan_overrides.Machine | None = None
) -> Iterator[Plan]:
    """For a described machine, steps are only planned. Without one they run, and may be timed."""
    config = steppe.config
    with contextlib.ExitStack() as undo:
        undo.callback(config.set_threads, config.threads())
        undo.callback(plan_overrides.end)
        undo.callback(steppe.evaluate)
        steppe.evaluate()
        config.set_threads(threads)
        plan_overrides.begin(skips_runs=machine is not None, lists_uses=True, machine=machine)
        case.step()
        peak = plan_overrides.take_planned_peak()
        dump, workspace = config.last_program(), config.last_workspace_bytes()
        yield Plan(
            case.name,
            case.caller,
            case.input_bytes,
            threads,
            dump,
            peak,
            workspace,
            threads <= CORES_OF_A_DIE,
        )


def plan_for(case: Case, threads: int, machine: plan_overrides.Machine) -> Plan:
    with planned(case, threads, machine) as plan:
        return plan
