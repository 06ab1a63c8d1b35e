"""Prediction on Keras and on ONNX Runtime. A turn takes the number of rows in its batch."""

import functools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.runner.timing import turn_of
from bench.runner.workers import Actions

SECONDS_A_TURN = 0.1
# The dense stack: 268 MB in float32, so that its weights come from memory.
DEPTH, WIDTH = 16, 2048
# Keras's default, for the scales of int4 weights.
GROUP_SIZE = 128

Inputs = Callable[[int], Any]


def predicting(predict: Callable[[Any], Any], inputs: Inputs) -> Actions:
    @functools.cache
    def turn_at(rows: int) -> Callable[[], float]:
        return turn_of(functools.partial(predict, inputs(rows)), SECONDS_A_TURN, warm_up=1)

    return {"batch": lambda rows: turn_at(rows)()}


def on_keras(model: Any, inputs: Inputs) -> Actions:
    return predicting(model.predict_on_batch, inputs)


def on_onnx_runtime(path: Path, inputs: Inputs) -> Actions:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return predicting(lambda x: session.run(None, x if isinstance(x, dict) else {name: x}), inputs)


def dense_rows(rows: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, WIDTH), "float32")


def dense_on_keras(form: str, path: Path) -> Actions:
    """Leaves the float32 model at the path, for ONNX Runtime to quantise in its own way."""
    import keras

    keras.utils.set_random_seed(0)
    stack = [keras.layers.Dense(WIDTH, use_bias=False) for _ in range(DEPTH)]
    model = keras.Sequential([keras.Input((WIDTH,)), *stack])
    model.export(path, format="onnx", verbose=False)
    if form != "float32":
        model.quantize(form)
    return on_keras(model, dense_rows)


def dense_on_onnx_runtime(form: str, path: Path) -> Actions:
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.WARNING)
    if form == "int8":
        quantize_dynamic(onnx.load(path), path)
    elif form == "int4":
        # Level 4 is its fastest, and rounds the rows to int8 too.
        quantiser = MatMulNBitsQuantizer(str(path), block_size=GROUP_SIZE, accuracy_level=4)
        quantiser.process()
        onnx.save(quantiser.model.model, path)
    products = {"float32": "MatMul", "int8": "MatMulInteger", "int4": "MatMulNBits"}[form]
    if [node.op_type for node in onnx.load(path).graph.node].count(products) != DEPTH:
        raise RuntimeError(f"ONNX Runtime's model should have {DEPTH} {products} nodes.")
    return on_onnx_runtime(path, dense_rows)
