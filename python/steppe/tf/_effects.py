"""Printing, and the Python code that a traced function must run on every call."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import steppe
from steppe import TraceError, _engine
from steppe._strings import StringTensor, holds_strings
from steppe._traces.strictness import refuse_for_eager_code
from steppe.tf._conversion import convert_to_tensor, tensor
from steppe.tf._graph_runs import eagerly
from steppe.tf._op import op
from steppe.tf._probing import probe, refuse_if_unwanted
from steppe.tf._tensor import TfStrings, adopt


def refuse_in_trace(name: str) -> None:
    """Makes the function or the step that is being traced run untraced."""
    if _engine.is_tracing():
        refuse_for_eager_code()
        raise TraceError(f"{name}: runs Python code, which this trace cannot hold")


@op
def print(
    *inputs: Any, output_stream: Any = None, summarize: int = 3, sep: str = " ", end: str = "\n"
) -> None:
    """Writes to `sys.stderr` by default. `summarize=-1` shows every element."""
    if probe.is_on:
        return
    inputs = tuple(_as_text(x) if isinstance(x, StringTensor) else x for x in inputs)
    steppe.print(*inputs, sep=sep, end=end, file=output_stream or sys.stderr, summarize=summarize)


def _decorating(call: Callable[..., Any], func: Any, Tout: Any) -> Any:
    if func is None:
        return lambda decorated: _decorating(call, decorated, Tout)
    return functools.wraps(func)(lambda *args: call(func, args, Tout))


@op
def py_function(func: Any = None, inp: Any = None, Tout: Any = None) -> Any:
    """Calls `func` on the tensors `inp`, or decorates it if there are none.

    A `tf.function` that calls it runs untraced.
    """
    if inp is None:
        return _decorating(py_function, func, Tout)
    refuse_in_trace("py_function")
    refuse_if_unwanted()
    return _typed(eagerly(func, *adopt([_argument(x) for x in inp])), Tout)


@op
def numpy_function(
    func: Any = None, inp: Any = None, Tout: Any = None, stateful: bool = True
) -> Any:
    """As `py_function`, on NumPy arrays."""
    if inp is None:
        return _decorating(numpy_function, func, Tout)
    refuse_in_trace("numpy_function")
    refuse_if_unwanted()
    return _typed(eagerly(func, *(np.array(_argument(x))[()] for x in inp)), Tout)


def _as_text(strings: StringTensor) -> str:
    texts = np.char.decode(np.asarray(strings).astype("S"), errors="replace")
    return np.array2string(texts, formatter={"all": '"{}"'.format}) if texts.ndim else str(texts)


def _argument(value: Any) -> Any:
    return TfStrings(value) if holds_strings(value) else tensor(value)


def _typed(results: Any, dtypes: Any) -> Any:
    if not isinstance(dtypes, list | tuple):
        if isinstance(results, tuple):
            raise TypeError(f"The function gave {len(results)} results, but Tout is one dtype.")
        return _result(results, dtypes)
    if not isinstance(results, list | tuple):
        results = [] if results is None else [results]
    return [_result(x, dtype) for x, dtype in zip(results, dtypes, strict=True)]


def _result(value: Any, dtype: Any) -> Any:
    """Converts a result, and raises where `convert_to_tensor` alone would truncate floats."""
    return TfStrings(value) if dtype == "string" else convert_to_tensor(tensor(value, dtype), dtype)
