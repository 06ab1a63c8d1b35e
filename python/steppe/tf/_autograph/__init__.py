"""Python's `if`, `for` and `while` on tensors, as the branches and loops of a trace.

A function is traced as it is first. Only if that needs a value, or unrolls a long loop, is it
traced again from a copy whose statements are calls to `runtime`, as with TensorFlow's AutoGraph.
"""

from collections.abc import Callable
from typing import Any

from steppe import TraceError, _engine
from steppe._traces import rewriting
from steppe._untraced import SetUpNeeded
from steppe.tf._graph_runs import rewritable


def call(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function in which TensorFlow would convert the control flow."""
    if rewriting.stage() is not rewriting.Stage.FIRST or not _engine.is_tracing():
        return callee(fn)(*args, **kwargs)
    try:
        with rewritable():
            return fn(*args, **kwargs)
    except SetUpNeeded:
        raise
    except TraceError:
        raise rewriting.Wanted from None


def callee(fn: Callable[..., Any]) -> Callable[..., Any]:
    """What to call in place of `fn` in the trace under way."""
    if rewriting.stage() is not rewriting.Stage.REWRITTEN:
        return fn
    from steppe.tf._autograph import runtime

    twin: Callable[..., Any] = runtime.callee(fn)
    return twin
