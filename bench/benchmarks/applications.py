"""Training and prediction with models of `keras.applications`, beside Keras's other backends."""

from functools import partial

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Run, short_leads
from bench.runner.timing import race, turn_of
from bench.runner.workers import Actions, ask_all


def prepare(name: str, batch: int, size: int) -> Actions:
    import keras
    import numpy as np

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(size, size, 3))
    model.compile(keras.optimizers.SGD(1e-3), "sparse_categorical_crossentropy")
    rng = np.random.default_rng(0)
    x, y = rng.random((batch, size, size, 3), "float32"), rng.integers(1000, size=batch)
    return {
        "predict": turn_of(partial(model.predict_on_batch, x)),
        "train": turn_of(partial(model.train_on_batch, x, y)),
    }


def measure(run: Run):
    for name in run.cases:
        with run.workers() as workers:
            ask_all(workers, "prepare", prepare, name, run.options.batch, run.options.size)
            for phase in ("train", "predict"):
                yield f"{name} {phase}", race(workers, run.rounds, phase)


BENCHMARK = Benchmark(
    measure,
    partial(tables.raced, "Model"),
    cases=["ResNet50", "MobileNetV2", "EfficientNetB0"],
    other_cases=r"[A-Z]\w+",
    peers=["tensorflow"],
    other_peers=["jax", "torch"],
    options={"batch": (16, "images"), "size": (224, "pixels a side")},
    misses=short_leads,
)
