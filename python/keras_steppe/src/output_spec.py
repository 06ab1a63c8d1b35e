"""Finds a function's result shapes and dtypes by recording it on placeholders."""

from collections.abc import Callable
from typing import Any

from keras.src import tree
from keras.src.backend.common import KerasVariable
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.common.symbolic_scope import SymbolicScope

import steppe
import steppe.numpy as xp
from steppe import Tensor, TraceError, _engine
from steppe._strings import StringTensor

# Shapes are static, so an unknown length is tried at two sizes, and an axis of a result is unknown
# if it differs between them. The sizes are far enough apart to stay different after striding, and
# small because some layers loop over an axis in Python.
_TRIAL_LENGTHS = (48, 96)


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    inputs = [x for x in tree.flatten((args, kwargs)) if isinstance(x, KerasTensor)]
    lengths = _TRIAL_LENGTHS if any(None in x.shape for x in inputs) else _TRIAL_LENGTHS[:1]
    with StatelessScope(), SymbolicScope():
        try:
            trials = [_record(fn, args, kwargs, n, _engine.placeholder) for n in lengths]
        except TraceError:
            # The code reads a value, so it runs on ones. Only what it reads is computed.
            with steppe.init_scope():
                trials = [_record(fn, args, kwargs, n, xp.ones) for n in lengths]
        return tree.map_structure(_describe, trials[0], trials[-1])


def _record(
    fn: Callable[..., Any], args: Any, kwargs: Any, unknown_length: int, make: Callable[..., Tensor]
) -> Any:
    def stand_in(x: Any) -> Any:
        if not isinstance(x, KerasTensor):
            return x
        shape = tuple(unknown_length if length is None else length for length in x.shape)
        return StringTensor.blank(shape) if x.dtype == "string" else make(shape, x.dtype)

    args, kwargs = tree.map_structure(stand_in, (args, kwargs))
    # A scope for each trial, so that the second does not read what the first assigned.
    with StatelessScope():
        return fn(*args, **kwargs)


def _describe(first: Any, second: Any) -> Any:
    if not isinstance(first, Tensor | StringTensor | KerasVariable):
        return first
    shape = [a if a == b else None for a, b in zip(first.shape, second.shape, strict=True)]
    return KerasTensor(shape, dtype=first.dtype)
