"""A step of six reference models through `fit`, and its memory, beside the three frameworks."""

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run, short_leads
from bench.runner.timing import race
from bench.runner.workers import Failed, Worker, ask_all

# The matrix products of one step's forward and backward passes.
GFLOP = {"lstm": 36.5, "forecast": 55, "mlp": 1.03, "small": 0.013, "convnet": 1.83, "albert": 605}
LEAST_LEADS = {"lstm": 1.5, "forecast": 1.5, "mlp": 1.5, "small": 1.5, "convnet": 2, "albert": 1}
TURN_GFLOP, MOST_STEPS = 25, 1000


def prepare(workers: list[Worker], case: str, on_gpu: bool = False, steps: int = 0) -> None:
    """Gives each worker the actions "turn" and "memory". On a card, a turn is a whole epoch."""
    name, _, policy = case.partition(":")
    if not on_gpu:
        steps = steps or min(max(round(TURN_GFLOP / GFLOP[name]), 1), MOST_STEPS)
    for worker in workers:
        function = (
            f"bench.workloads.{'torch' if worker.engine == 'torch' else 'keras'}_models:prepare"
        )
        worker.send("prepare", function, name, policy or "float32", on_gpu, steps)
    for worker in workers:
        worker.receive()
    ask_all(workers, "turn")


def measure(run: Run):
    if run.options.threads and set(run.peers) - {"torch"}:
        raise Failed("of the peers, only PyTorch's threads can be set: add --peers torch")
    for case in run.cases:
        with run.workers() as workers:
            prepare(workers, case, run.device != "cpu", run.options.steps)
            for threads in run.options.threads or [None]:
                ask_all(workers, "turn", threads)  # A step that made variables is traced twice.
                figures = race(workers, run.rounds, "turn", threads)
                figures["MB"] = {worker.engine: worker.ask("memory") for worker in workers}
                yield case + f" on {threads} threads" * bool(threads), figures


def leanest_peer(row: dict) -> int | None:
    return min((mb for engine, mb in row["MB"].items() if engine != "steppe"), default=None)


def report(rows: Rows) -> str:
    memory = {"steppe, MB": lambda row: row["MB"]["steppe"], "Leanest peer, MB": leanest_peer}
    return tables.raced("Workload", rows, memory)


def headline(rows: Rows) -> tuple[str, str]:
    names = {"lstm": "an LSTM", "mlp": "an MLP", "convnet": "a convnet", "albert": "ALBERT"}
    leads = [
        f"{tables.times(rows[x]['lead'])} on {title}" for x, title in names.items() if x in rows
    ]
    return "Training, beside the fastest of TensorFlow, JAX and PyTorch", ", ".join(leads)


BENCHMARK = Benchmark(
    measure,
    report,
    cases=list(GFLOP),
    other_cases=f"({'|'.join(GFLOP)}):mixed_b?float16",
    peers=["tensorflow", "jax", "torch"],
    options={"threads": ([], "counts to time in turn"), "steps": (0, "the most in a turn")},
    headline=headline,
    misses=lambda rows: short_leads(rows, LEAST_LEADS),
)
