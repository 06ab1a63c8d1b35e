"""Python's `if`, `for` and `while` on tensors, as the branches and loops of a trace.

A function is traced as it is first. Only if that needs a value, or unrolls a long loop, is it
traced again from a copy whose statements are calls to `runtime`, as with TensorFlow's AutoGraph.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from steppe import TraceError, _engine
from steppe._traces import rewriting
from steppe._untraced import SetUpNeeded
from steppe.tf._graph_runs import rewritable


class InSteps(BaseException):
    """Ends the trace of a `tf.function` that loops over a data set. It is to run as its `twin`."""


class _Thread(threading.local):
    # The body of the trace whose caller takes `InSteps`.
    body = 0


_thread = _Thread()


@contextlib.contextmanager
def taking_steps() -> Iterator[None]:
    outer, _thread.body = _thread.body, _engine.current_body()
    try:
        yield
    finally:
        _thread.body = outer


def leave_for_steps() -> None:
    if _thread.body == _engine.current_body():
        raise InSteps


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
    """What to call in place of `fn` in the trace under way."""
    return twin(fn) if rewriting.stage() is rewriting.Stage.REWRITTEN else fn


def twin(fn: Callable[..., Any]) -> Callable[..., Any]:
    from steppe.tf._autograph import runtime

    rewritten: Callable[..., Any] = runtime.callee(fn)
    return rewritten
