"""Rows 47 and 48: a few rows through large weights, however those are stored."""

import warnings
from functools import partial
from typing import Any

import keras
from keras import layers, ops

from bench.twins.pairs import Comparison, Program, Twin
from bench.twins.rows.formulas import inputs, repeated

DEPTH, WIDTH = 8, 2048


class Transposed(layers.Dense):
    def call(self, x: Any) -> Any:
        return ops.matmul(x, ops.transpose(self.kernel))


def predicting(
    rows: int, calls: int = 1, layer: Any = layers.Dense, dtype: str = "float32", mode: str = ""
) -> Program:
    stack = [layer(WIDTH, use_bias=False, dtype=dtype) for _ in range(DEPTH)]
    model = keras.Sequential([keras.Input((WIDTH,)), *stack])
    if mode:
        with warnings.catch_warnings(action="ignore"):
            model.quantize(mode)
    x = inputs((rows, WIDTH))
    return repeated(lambda: [model.predict_on_batch(x) for _ in range(calls)], list)


def compared(row: int, **twins: dict[str, Any]) -> Comparison:
    each = [Twin(name, partial(predicting, **options)) for name, options in twins.items()]
    return Comparison(row, "dense", each, equal_results=False)


COMPARISONS = [
    compared(
        47,
        one_row={"rows": 1},
        transposed={"rows": 1, "layer": Transposed},
        mixed_bfloat16={"rows": 1, "dtype": "mixed_bfloat16"},
        bfloat16={"rows": 1, "dtype": "bfloat16"},
        float16={"rows": 1, "dtype": "float16"},
    ),
    compared(47, two_calls={"rows": 1, "calls": 2}, two_rows={"rows": 2}),
    compared(
        48, float32={"rows": 4}, int8={"rows": 4, "mode": "int8"}, int4={"rows": 4, "mode": "int4"}
    ),
]
