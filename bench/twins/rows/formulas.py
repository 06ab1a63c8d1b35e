"""Programs that are one formula of an input and some weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.common import with_fixed_weights
from bench.workloads.survey.custom import Written

Formula = Callable[..., Any]
# Steps in a turn.
STEPS = 8


def inputs(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, "float32")


def repeated(step: Callable[[], Any], result: Callable[[], list[np.ndarray]]) -> Program:
    return Program(lambda: [step() for _ in range(STEPS)], result)


def stepping(model: keras.Model, x: np.ndarray, trains: bool, loss: Any = "mse") -> Program:
    """Trains towards zeros, or predicts."""
    if not trains:
        predict = partial(model.predict_on_batch, x)
        return repeated(predict, lambda: [predict()])
    model.compile(keras.optimizers.SGD(1e-4), loss)
    y = keras.tree.map_structure(lambda out: np.zeros(out.shape, "float32"), model.output)
    return repeated(partial(model.train_on_batch, x, y), model.get_weights)


def formula_program(
    formula: Formula, shape: tuple[int, ...], trains: bool = True, **weights: Any
) -> Program:
    """The formula's result is summed to one number a row."""

    def row_sums(x: Any, **values: Any) -> Any:
        return ops.sum(ops.reshape(formula(x, **values), (shape[0], -1)), 1, keepdims=True) / 64

    x = keras.Input(batch_shape=shape)
    model = keras.Model(x, Written(row_sums, 1, **weights)(x))
    # A fixed weight must keep its indices.
    if all(isinstance(weight, tuple) for weight in weights.values()):
        with_fixed_weights(model)
    return stepping(model, inputs(shape), trains)


def formulas(
    row: int,
    workload: str,
    spellings: dict[str, Formula],
    shape: tuple[int, ...],
    equal: bool = True,
    **options: Any,
) -> Comparison:
    twins = [
        Twin(name, partial(formula_program, formula, shape, **options))
        for name, formula in spellings.items()
    ]
    return Comparison(row, workload, twins, equal)
