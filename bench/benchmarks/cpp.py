"""The installed C++ library: serving an exported `small`, and training `lstm` beside Keras."""

import json
import subprocess
from functools import partial
from statistics import median

from bench.benchmarks import training
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.peers import ROOT
from bench.runner.timing import in_turns

FOLDER = ROOT / "build/bench-cpp"
MODEL = FOLDER / "small.steppe"


def build() -> None:
    """Installs build/ into the folder, and builds the programs against that."""
    settings = [f"-DCMAKE_PREFIX_PATH={FOLDER}", "-DCMAKE_BUILD_TYPE=Release"]
    for arguments in (
        ["--install", ROOT / "build", "--prefix", FOLDER],
        ["-S", ROOT / "bench/workloads/cpp", "-B", FOLDER, *settings],
        ["--build", FOLDER],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)


def export() -> None:
    from bench.workloads.keras_models import small

    model, data = small()
    model.fit(**data, verbose=0)
    model.export(MODEL, format="steppe", verbose=False)


def measure(run: Run):
    def result_of(program: str, *arguments) -> dict[str, float]:
        return json.loads(
            subprocess.check_output([FOLDER / program, *arguments], env=run.variables())
        )

    build()
    if "serve" in run.cases:
        run.alone(export)
        for rows in ("1", "64"):
            found = [result_of("latency", MODEL, rows) for _ in range(run.rounds)]
            yield f"serve at batch {rows}", {key: median(x[key] for x in found) for key in found[0]}
    if "train" in run.cases:
        with run.worker() as worker:
            training.prepare([worker], "lstm", steps=4)
            keras = partial(worker.ask, "turn")
            turns = {"C++": lambda: result_of("lstm")["step_ms"], "Keras": lambda: 1e3 * keras()}
            yield "train", {side: median(ms) for side, ms in in_turns(turns, run.rounds).items()}


def report(rows: Rows) -> str:
    serving = (
        "A call of `small` {0}: {median_us:.3g} us, or {p99_us:.3g} us at the 99th percentile."
    )
    stepping = "A step of `lstm`: {C++:.0f} ms through `Trainer`, and {Keras:.0f} ms through Keras."
    return "\n".join(
        "- " + (stepping if name == "train" else serving).format(name.removeprefix("serve "), **row)
        for name, row in rows.items()
    )


BENCHMARK = Benchmark(measure, report, cases=["serve", "train"])
