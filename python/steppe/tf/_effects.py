"""Python code that must run on every call of a traced function, such as printing.

A trace hands such an effect's operands out as extra results, and it runs when the call ends.
"""

import builtins
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from keras.src.backend.common.symbolic_scope import in_symbolic_scope

from steppe import Tensor, TraceError, _engine, _tree
from steppe.tf._conversion import convert_to_tensor, is_tensor, tensor
from steppe.tf._graph_runs import eagerly
from steppe.tf._op import op
from steppe.tf._tensor import adopt

Effect = tuple[Callable[[Any], None], Any]


class _Collector(threading.local):
    body = 0
    effects: list[Effect]


_collector = _Collector()


@contextlib.contextmanager
def collecting() -> Iterator[list[Effect]]:
    """Gathers the effects of the body that is being traced, if there is one."""
    outer = dict(vars(_collector))
    _collector.body, _collector.effects = _engine.current_body(), []
    try:
        yield _collector.effects
    finally:
        vars(_collector).clear()
        vars(_collector).update(outer)


def perform(name: str, action: Callable[[Any], None], operands: Any) -> None:
    """Calls `action(operands)` once their tensors have values."""
    leaves, structure = _tree.flatten(operands)
    operands = _tree.unflatten(structure, [tensor(x) if is_tensor(x) else x for x in leaves])
    if in_symbolic_scope():  # Keras only wants to know shapes.
        return
    if _engine.is_tracing() and _engine.current_body() == _collector.body:
        _collector.effects.append((action, operands))
    else:
        refuse_in_trace(name)
        action(operands)


def refuse_in_trace(name: str) -> None:
    """Makes the function or the step that is being traced run untraced."""
    if _engine.is_tracing():
        raise TraceError(f"{name}: runs Python code, which this trace cannot hold")


@op
def print(
    *inputs: Any, output_stream: Any = None, summarize: int = 3, sep: str = " ", end: str = "\n"
) -> None:
    """Writes to `sys.stderr` by default. `summarize=-1` shows every element."""

    def write(values: Any) -> None:
        stream = output_stream or sys.stderr
        builtins.print(*(_shown(x, summarize) for x in values), sep=sep, end=end, file=stream)

    perform("print", write, inputs)


class _Text(str):
    """Has no quotes, even inside a list."""

    __repr__ = str.__str__


def _shown(value: Any, summarize: int) -> Any:
    leaves, structure = _tree.flatten(value)
    texts = [_Text(_tensor_text(x, summarize)) if isinstance(x, Tensor) else x for x in leaves]
    return _tree.unflatten(structure, texts)


def _tensor_text(x: Tensor, summarize: int) -> str:
    return np.array2string(
        np.asarray(x),
        max_line_width=sys.maxsize,
        threshold=sys.maxsize if summarize < 0 else 0,
        edgeitems=max(summarize, 1),
        formatter={"all": lambda number: str(number).removesuffix(".0")},
    )


@op
def py_function(func: Callable[..., Any], inp: Any, Tout: Any) -> Any:
    """Calls `func` on tensors. A function that holds it runs untraced."""
    refuse_in_trace("py_function")
    return _typed(eagerly(func, *adopt([tensor(x) for x in inp])), Tout)


@op
def numpy_function(func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True) -> Any:
    """Calls `func` on NumPy arrays. A function that holds it runs untraced."""
    refuse_in_trace("numpy_function")
    return _typed(eagerly(func, *(np.array(tensor(x))[()] for x in inp)), Tout)


def _typed(results: Any, dtypes: Any) -> Any:
    if not isinstance(dtypes, list | tuple):
        if isinstance(results, tuple):
            raise TypeError(f"The function gave {len(results)} results, but Tout is one dtype.")
        return _result(results, dtypes)
    if not isinstance(results, list | tuple):
        results = [] if results is None else [results]
    return [_result(x, dtype) for x, dtype in zip(results, dtypes, strict=True)]


def _result(value: Any, dtype: Any) -> Tensor:
    """Unlike `convert_to_tensor` alone, it cuts off no array's fractions."""
    return convert_to_tensor(tensor(value, dtype), dtype)
