"""What a profile costs in time, and whether its accounts add up to the wall clock."""

from functools import partial
from statistics import median

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.timing import in_turns, ratio, seconds_of

STEPS = {"small": 1000, "lstm": 2}


def overhead(name: str, rounds: int) -> dict[str, float]:
    """Starting and stopping the profile are not timed."""
    import steppe
    from bench.workloads.keras_models import WORKLOADS, first_batches

    model, data = WORKLOADS[name]()
    plain = partial(seconds_of, partial(model.fit, **first_batches(data, STEPS[name]), verbose=0))
    shares = []

    def profiled() -> float:
        with steppe.profile() as profile:
            seconds = plain()
        in_layers = sum(kernel["seconds"] for kernel in profile.data["kernels"])
        shares.append((in_layers + profile.seconds - profile.phases["compute"]) / seconds)
        return seconds

    plain()
    times = in_turns({"plain": plain, "profiled": profiled}, rounds)
    added = ratio(times["profiled"], times["plain"]) - 1
    return {"Added time": added, "Clock time accounted for": median(shares)}


def measure(run: Run):
    for name in run.cases:
        yield name, run.alone(overhead, name, run.rounds)


def report(rows: Rows) -> str:
    titles = next(iter(rows.values()))
    return tables.by_column(rows, {x: lambda row, x=x: f"{row[x]:.1%}" for x in titles})


BENCHMARK = Benchmark(measure, report, cases=list(STEPS), rounds=20)
