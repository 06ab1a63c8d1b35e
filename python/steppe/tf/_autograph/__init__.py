"""Converts Python's `if`, `for` and `while` on tensors into the engine's branches and loops.

This is TensorFlow's AutoGraph. A function is first traced as it is. Only if that needs a tensor's
value, or unrolls a long loop, is it traced again from a converted copy:

- `functions` finds the source and compiles the copy.
- `jumps` and `statements` rewrite its syntax tree into calls of `runtime`, using the analysis of
  variables in `names`.
- `runtime` decides at each statement whether Python or the engine runs it.
- `control` and `carries` trace the engine's branches and loops. `steps` handles the loops that must
  stay in Python, and traces their bodies.
"""

import threading
from collections.abc import Callable
from typing import Any

from steppe import TraceError, _engine
from steppe._overriding import overriding
from steppe._traces import rewriting
from steppe._untraced import SetUpNeeded
from steppe.tf._python_loops import rewritable


class PythonLoopNeeded(BaseException):
    """Ends the trace of a `tf.function` whose loop must stay in Python. See `steps`."""


class _Thread(threading.local):
    # The `current_body` of the trace whose caller catches `PythonLoopNeeded`.
    body = 0


_thread = _Thread()


def allowing_python_loop() -> overriding:
    """Goes around the code of a trace whose caller catches `PythonLoopNeeded`."""
    return overriding(_thread, body=_engine.current_body())


def ask_for_python_loop() -> None:
    if _thread.body == _engine.current_body():
        raise PythonLoopNeeded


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
        raise rewriting.RewriteNeeded from None


def callee(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, or its converted copy if the current trace runs rewritten code."""
    return convert(fn) if rewriting.stage() is rewriting.Stage.REWRITTEN else fn


def convert(fn: Callable[..., Any]) -> Callable[..., Any]:
    from steppe.tf._autograph import runtime

    rewritten: Callable[..., Any] = runtime.callee(fn)
    return rewritten
