"""Decoding, fine-tuning and prediction with keras-hub's models, beside five other engines."""

import tempfile
from pathlib import Path

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.timing import race
from bench.runner.workers import Worker

MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
    "distilbert": "distilbert/distilbert-base-uncased",
    "resnet18": "timm/resnet18.a1_in1k",
}
# Each task's peers in float32, and those for weights in other formats.
PEERS = {
    "decode": (["jax", "transformers", "llama.cpp"], ["llama.cpp"]),
    "tune": (["tensorflow", "jax", "transformers"], []),
    "predict": (["onnxruntime"], ["onnxruntime"]),
}
# The programs of the engines that are not backends of Keras.
PROGRAMS = {"transformers": "transformers", "llama.cpp": "llama_cpp", "onnxruntime": "onnx_runtime"}


def timings(task: str, workers: list[Worker], rounds: int):
    def memory() -> dict:
        return {"MB": {worker.engine: worker.ask("memory") for worker in workers}}

    if task == "predict":
        for rows in (1, 32):
            yield f" at batch {rows}", race(workers, rounds, "batch", rows)
    elif task == "tune":
        yield "", race(workers, rounds, "step") | memory()
    else:
        texts = [worker.ask("text") for worker in workers if worker.engine in ("steppe", "jax")]
        fault = {"fault": "the text differs from JAX's"} if texts[0] != texts[-1] else {}
        yield " first token", race(workers, rounds, "first token")
        yield "", race(workers, rounds, "further tokens") | memory() | fault


def measure(run: Run):
    for case in run.cases:
        task, model, form = [*case.replace(":", "-").split("-"), "float32"][:3]
        peers = [peer for peer in PEERS[task][form != "float32"] if peer in run.peers]
        with tempfile.TemporaryDirectory() as folder, run.workers(["steppe", *peers]) as workers:
            for worker in workers:
                program = f"{task}_on_{PROGRAMS.get(worker.engine, 'keras')}"
                arguments = MODELS[model], form, Path(folder)
                worker.prepare(f"bench.workloads.pretrained:{program}", *arguments)
            for suffix, figures in timings(task, workers, run.rounds):
                yield case + suffix, figures


def report(rows: Rows) -> str:
    parts = []
    for task in PEERS:
        if own := {n.removeprefix(f"{task}-"): x for n, x in rows.items() if n.startswith(task)}:
            memory = {"steppe, MB": lambda row: row.get("MB", {}).get("steppe")}
            parts.append(tables.raced(f"`{task}-`", own, {} if task == "predict" else memory))
    return "\n\n".join(parts)


BENCHMARK = Benchmark(
    measure,
    report,
    cases="""decode-distilgpt2 decode-distilgpt2:int8 decode-distilgpt2:int4 decode-smollm2
        decode-smollm2:int8 tune-distilbert tune-distilgpt2 predict-distilbert
        predict-resnet18""".split(),
    other_cases="(decode-(distilgpt2|smollm2)|tune-distilgpt2|predict-distilbert):(bfloat16|int[48])",
    peers=["tensorflow", "jax", "transformers", "llama.cpp", "onnxruntime"],
    needs=["keras-hub"],
)
