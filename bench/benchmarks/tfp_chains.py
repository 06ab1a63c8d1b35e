"""TensorFlow Probability's kernels under `steppe.tfp`, beside `steppe.mcmc`, on one thread."""

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run

MODELS = "gaussian-10 gaussian-2000 regression-200x3 regression-2000x20 softmax-500x8x4".split()
SETTINGS = {
    "Random walk, 1 chain": ("rwm", 1),
    "Random walk, 4": ("rwm", 4),
    "NUTS, 1": ("nuts", 1),
    "NUTS, 4": ("nuts", 4),
    "NUTS, 32": ("nuts", 32),
}


def measure(run: Run):
    with run.worker(env=run.variables() | {"STEPPE_THREADS": "1"}) as worker:
        for name in run.cases:
            figures = {}
            for title, setting in SETTINGS.items():
                both = worker.call(
                    "bench.workloads.tfp_chains:microseconds", name, *setting, run.rounds
                )
                figures[title] = dict(zip(["tfp", "mcmc"], both, strict=True))
            yield name, figures


def report(rows: Rows) -> str:
    columns = {x: lambda row, x=x: "/".join(map(tables.number, row[x].values())) for x in SETTINGS}
    return tables.by_row("Model", rows, columns)


BENCHMARK = Benchmark(measure, report, cases=MODELS)
