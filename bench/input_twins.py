"""The twins about the inputs of `fit`, its callbacks and `predict`."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import keras_workloads as workloads
import numpy as np
import pandas as pd
from twin_programs import Comparison, Program, Twin, fitting, with_fixed_weights

import steppe

BATCH = 2048
# With the rounds and the two runs before them, `predict` is called over 100,000 times.
CALLS = 10_000
PREDICT_SECONDS = 200e-6


def workload(name: str) -> tuple[keras.Model, dict[str, Any]]:
    """A whole number of batches. Several processes hold their data at once, so `mlp` is cut."""
    if name == "small":
        return workloads.small()
    model, data = workloads.mlp(rows=40 * BATCH, held_out=1)
    del data["validation_data"]
    return model, data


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
    fit, result = fitting(model, data | {"epochs": 2})
    return lambda: fit(x=x.copy() if copy else x), result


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
    fit, result = fitting(model, {"shuffle": False})
    ready = ReadyBatches(data["x"], data["y"])
    runs = {
        "arrays": lambda: fit(data["x"], data["y"], BATCH),
        "a generator": lambda: fit(batch for batch in ready.batches),
        "a PyDataset": lambda: fit(ready),
    }
    return runs[source], result


def watched(name: str, verbose: int, with_callbacks: bool = False) -> Program:
    model, data = workload(name)
    with_fixed_weights(model)
    checkpoint = keras.callbacks.ModelCheckpoint("model.keras")
    checkpoint._save_model = lambda **_: None  # Writing the file is not part of the comparison.
    callbacks = [keras.callbacks.EarlyStopping("loss", patience=9), checkpoint]

    def run() -> None:
        with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
            model.fit(**data, verbose=verbose, callbacks=callbacks if with_callbacks else None)

    return run, model.get_weights


def with_extra_rows(name: str, extra: int) -> Program:
    model, data = workload(name)
    rows = len(data["x"]) - data["batch_size"] + extra
    return fitting(model, data | {key: data[key][:rows] for key in "xy"})


def one_row(name: str, through_predict: bool) -> Program:
    model, data = workload(name)
    row, compiled = data["x"][:1].copy(), steppe.function(with_fixed_weights(model))

    def call() -> np.ndarray:
        return model.predict(row, verbose=0) if through_predict else np.asarray(compiled(row))

    def run() -> None:
        for _ in range(CALLS):
            call()

    return run, lambda: [call()]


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
    rows = [twin("whole batches", with_extra_rows, 0), twin("one row more", with_extra_rows, 1)]
    allowance = CALLS * PREDICT_SECONDS
    calls = [
        twin(f"{CALLS:,} compiled calls", one_row, False),
        twin("predict, 200 us more allowed", one_row, True, limit=1.0, extra_seconds=allowance),
    ]
    return [
        Comparison(15, name, by_rows),
        Comparison(15, name, by_columns),
        Comparison(16, name, sources),
        Comparison(17, name, watchers),
        Comparison(18, name, rows, equal_results=False),
        Comparison(19, name, calls),
    ]


COMPARISONS = comparisons("mlp") + comparisons("small")
