"""Rows 14 to 20: the inputs of `fit`, its callbacks, `predict` and large tables."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import layers, ops

from bench.twins.pairs import LIMIT, Comparison, Program, Twin
from bench.twins.rows.common import (
    BACKEND,
    Data,
    engine,
    finish_pending_work,
    fitting,
    mlp,
    with_fixed_weights,
)
from bench.workloads import keras_models as workloads

BATCH = 2048
CALLS = 100
PREDICT_SECONDS = 200e-6


def workload(name: str) -> tuple[keras.Model, Data]:
    """A whole number of batches. Several processes hold their data at once, so `mlp` is cut."""
    return workloads.small() if name == "small" else mlp(batches=40)


def weighted(workload: str, training: Any = None, validation: Any = None) -> Program:
    """Each option makes weights from an array of ones, so that the results stay equal."""
    if workload == "mlp":
        # A quarter of the rows: five processes hold their data at once.
        model, data = workloads.mlp(rows=174_483, held_out=29_081, weighted=False)
    else:
        model, data = workloads.small()
        model.compile("adam", model.loss, weighted_metrics=["accuracy"])
        data["validation_data"] = (data["x"][:10_000], data["y"][:10_000])
    if training:
        data["sample_weight"] = training(np.ones(len(data["x"])))
    if validation:
        data["validation_data"] += (validation(np.ones(len(data["validation_data"][0]))),)
    return fitting(model, data)


def weight_forms(workload: str) -> list[Twin]:
    changes = {
        "weighted validation": {"validation": np.asarray},
        "weights as an array": {"training": np.asarray},
        "weights as a list": {"training": np.ndarray.tolist},
        "weights as a Series": {"training": pd.Series},
    }
    return [Twin("unweighted", partial(weighted, workload))] + [
        Twin(name, partial(weighted, workload, **change), first_limit=LIMIT)
        for name, change in changes.items()
    ]


def mapped(x: np.ndarray) -> np.ndarray:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file, x)
        file.flush()
        array = np.load(file.name, mmap_mode="r")
    array.max()  # Its pages are resident before memory is watched, as an array's are.
    return array


def stored_as(name: str, store: Callable[[np.ndarray], Any], copy: bool = False) -> Program:
    """With `copy`, each run pays for one plain copy: the conversion that its twins are allowed."""
    model, data = workload(name)
    x = store(data.pop("x").astype("float32"))
    fit = fitting(model, data | {"epochs": 2})
    return Program(lambda: fit.run(x=x.copy() if copy else x), fit.result)


class ReadyBatches(keras.utils.PyDataset):
    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__()
        self.batches = [(x[i : i + BATCH], y[i : i + BATCH]) for i in range(0, len(x), BATCH)]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.batches[index]


def fed_by(name: str, source: str) -> Program:
    model, data = workload(name)
    fit = fitting(model, {"shuffle": False}).run
    ready = ReadyBatches(data["x"], data["y"])
    runs = {
        "arrays": lambda: fit(data["x"], data["y"], BATCH),
        "a generator": lambda: fit(batch for batch in ready.batches),
        "a PyDataset": lambda: fit(ready),
    }
    return Program(runs[source], model.get_weights)


def watched(name: str, verbose: int, with_callbacks: bool = False) -> Program:
    model, data = workload(name)
    with_fixed_weights(model)
    checkpoint = keras.callbacks.ModelCheckpoint("model.keras")
    checkpoint._save_model = lambda **_: None  # Writing the file is not part of the comparison.
    callbacks = [keras.callbacks.EarlyStopping("loss", patience=9), checkpoint]

    def run() -> None:
        with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
            model.fit(**data, verbose=verbose, callbacks=callbacks if with_callbacks else None)

    return Program(run, model.get_weights)


def with_extra_rows(name: str, extra: int) -> Program:
    model, data = workload(name)
    rows = len(data["x"]) - data["batch_size"] + extra
    return fitting(model, data | {key: data[key][:rows] for key in "xy"})


def compiled_call(model: keras.Model) -> Callable[[np.ndarray], Any]:
    if BACKEND == "torch":  # Its compiler is not part of the peers' usual path.
        return engine.no_grad()(model)
    return (engine.jit if BACKEND == "jax" else engine.function)(lambda x: model(x))


def one_row(name: str, through_predict: bool) -> Program:
    model, data = workload(name)
    row, compiled = data["x"][:1].copy(), compiled_call(with_fixed_weights(model))

    def call() -> np.ndarray:
        return model.predict(row, verbose=0) if through_predict else np.asarray(compiled(row))

    def run() -> None:
        for _ in range(CALLS):
            call()

    return Program(run, lambda: [call()])


def embedding(rows: int, optimizer: Callable[[], Any] = keras.optimizers.SGD) -> Program:
    """Every table gets the same ids, and starts with the same values in the rows that they name."""
    used, width, batch = 1000, 64, 256
    table, head = layers.Embedding(rows, width, "zeros"), layers.Dense(1, None, False, "ones")
    stack = [keras.Input((32,), dtype="int32"), table, layers.GlobalAveragePooling1D(), head]
    model = keras.Sequential(stack)
    model.compile(optimizer(), "mse")
    model.optimizer.build(model.trainable_weights)
    rng = np.random.default_rng(0)
    start = np.zeros((rows, width), "float32")
    start[:used] = rng.uniform(-0.1, 0.1, (used, width))
    table.set_weights([start])
    finish_pending_work()  # The table's own bytes are in place before memory is watched.
    ids = rng.integers(used, size=(128 * batch, 32), dtype="int32")
    run = partial(model.fit, ids, ids[:, :1] / used, batch, shuffle=False, verbose=0)
    return Program(
        run, lambda: [ops.convert_to_numpy(table.embeddings[:used]), *head.get_weights()]
    )


def comparisons(name: str) -> list[Comparison]:
    def twin(title: str, program: Callable[..., Program], *arguments: Any, **limits: Any) -> Twin:
        return Twin(title, partial(program, name, *arguments), **limits)

    by_rows = [
        twin("C-order float32", stored_as, np.asarray),
        twin("float64", stored_as, partial(np.asarray, dtype="float64")),
        twin("a read-only memory map", stored_as, mapped),
    ]
    by_columns = [
        twin("C-order float32, copied once", stored_as, np.asarray, True),
        twin("pandas", stored_as, pd.DataFrame),
        twin("Fortran order", stored_as, np.asfortranarray),
    ]
    sources = [twin(source, fed_by, source) for source in ("arrays", "a generator", "a PyDataset")]
    watchers = [twin("verbose=0", watched, 0), twin("progress bar and callbacks", watched, 1, True)]
    rows = [
        twin("whole batches", with_extra_rows, 0),
        twin("one row more", with_extra_rows, 1, extra_traces=1),
    ]
    allowance = {"limit": 1.0, "extra_seconds": CALLS * PREDICT_SECONDS, "soak": 100_000 // CALLS}
    calls = [
        twin(f"{CALLS} compiled calls", one_row, False),
        twin("predict, 200 us more allowed", one_row, True, **allowance),
    ]
    return [
        Comparison(14, name, weight_forms(name)),
        Comparison(15, name, by_rows),
        Comparison(15, name, by_columns),
        Comparison(16, name, sources),
        Comparison(17, name, watchers),
        Comparison(18, name, rows, equal_results=False),
        Comparison(19, name, calls),
    ]


TABLES = [
    Twin(f"{rows:,} rows", partial(embedding, rows), own_bytes=rows * 256)
    for rows in (1000, 1_000_000)
]

COMPARISONS = [*comparisons("mlp"), *comparisons("small"), Comparison(20, "embedding", TABLES)]
