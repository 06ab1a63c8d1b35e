"""Keeps the ops of TensorFlow, JAX and PyTorch from silently cutting a gradient.

Such an op reads a tensor's value and returns a result that no tape can follow. The engine calls the
hooks here on such reads, and the call stack shows whether one is an op or only logging.
"""

import functools
import re
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from steppe import _engine, _tensorflow, _tensorflow_tapes, _tree
from steppe._engine import Tensor, TraceError
from steppe._sources import GO_BETWEENS, package_of

_LIBRARIES = {"tensorflow": "TensorFlow", "jax": "JAX", "jaxlib": "JAX", "torch": "PyTorch"}
# Parts of those libraries through which no gradient would flow in any case.
_WATCHING_MODULES = re.compile(r"summary|tensorboard|logging_ops|debug")
# Functions whose results have no gradient.
_FLAT_FUNCTIONS = re.compile(
    r"(shape|size|rank|arg(max|min)|(zeros|ones)_like|stop_gradient|is_(nan|inf|finite)"
    r"|assert_\w+|(not_)?equal|(less|greater)(_equal)?)(_v2)?"
)
_DIFFERENTIABLE_KERAS = re.compile(r"keras\.src\.(layers|losses|activations|ops\.(nn|numpy|math))")
# The messages with which JAX and PyTorch reject an operand without reading it.
_REJECTION = re.compile(
    r"not a valid JAX type|as a JAX value|as an abstract array|requires ndarray or scalar"
    r"|must be Tensor, not|invalid combination of arguments|expected Tensor as element"
)
_OWN_TYPE = re.compile(r"steppe\._engine|keras_steppe|<Variable path=|'Variable' object")
_WAY_OUT = (
    "Use `keras.ops` or `steppe.numpy`, or for TensorFlow's names `import steppe.tf as tf`. "
    "If no gradient is wanted, pass "
    "`steppe.stop_gradient(x)`; to supply one, use `steppe.custom_gradient`."
)

# A tensor that was read and the user's line, in a list of one. The list is emptied when the
# outermost call under `keeping_gradients` returns.
Source = list[tuple[Tensor, str]]


class _Reads(threading.local):
    # How many calls under `keeping_gradients` are under way.
    depth = 0
    # The innermost such call's latest read of a tensor that needs a gradient, with the user's line.
    last: tuple[Tensor, str] | None = None
    # The latest TraceError for handing over a traced tensor: its message and the `current_body`.
    traced: tuple[str, int] | None = None
    sources: tuple[Source, ...] = ()


_reads = _Reads()


def _before_read(x: Tensor, by_dlpack: bool) -> None:
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
    if any(map(_needs_no_gradient, frames)):
        return
    reader = _innermost_foreign(frames)
    if any(map(_only_watches, reader)):
        return
    library = _LIBRARIES[package_of(reader[0])] if reader else None
    if library is None and by_dlpack and not _LIBRARIES.keys().isdisjoint(sys.modules):
        library = "another library, through DLPack"
    line = _users_line([(frame, frame.f_lineno) for frame in frames])
    if not _engine.needs_gradient(x):
        if library:
            message = f"{line} hands a traced tensor to {library}. {_WAY_OUT}"
            if _engine.is_tracing():
                _reads.traced = message, _engine.current_body()
            raise TraceError(message)
    elif library:
        _refuse(x, f"{line} hands a value that needs a gradient to {library}")
    elif _reads.depth:
        _reads.last = x, line


def _before_import(array: Any) -> None:
    package = type(array).__module__.partition(".")[0]
    if package == "tensorflow":
        _tensorflow.note_use()
    if _reads.last is not None and package in _LIBRARIES:
        _refuse_as_result(array)
    if package == "tensorflow" and _tensorflow_tapes.is_watched(array):
        frames = list(traceback.walk_stack(sys._getframe(1)))
        if _enters_keras([frame for frame, _ in frames]):
            _tensorflow_tapes.refuse(_users_line(frames))


def refuse_crossing(x: Tensor, op: str) -> None:
    """Raises if `x`, an operand of a float op of the real TensorFlow, needs a gradient."""
    frames = list(traceback.walk_stack(sys._getframe(1)))
    if _engine.needs_gradient(x) and not any(_needs_no_gradient(frame) for frame, _ in frames):
        message = (
            f"{_users_line(frames)} hands a value that needs a gradient to `{op}`, which only "
            "TensorFlow has, and steppe cannot differentiate. Compose it from other ops of `tf` or "
            "`keras.ops`. If no gradient is wanted, pass `tf.stop_gradient(x)`; to supply one, use "
            "`tf.custom_gradient`."
        )
        _engine.invalidate_gradients(x, message)
        raise RuntimeError(message)


def last_read() -> object:
    """A token that changes with each read that needs a gradient under `keeping_gradients`."""
    return _reads.last


def source_of_last_read() -> Source:
    source = [] if _reads.last is None else [_reads.last]
    _reads.sources += (source,)
    return source


def keeping_gradients(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function whose result will be differentiated, such as a layer or a loss.

    The wrapper raises if `fn` reads a value that needs a gradient, and then imports floats from
    another library or returns floats that are not a tensor.
    """

    @functools.wraps(fn)
    def checked(*args: Any, **kwargs: Any) -> Any:
        earlier, earlier_traced = _reads.last, _reads.traced
        _reads.last = None
        _reads.depth += 1
        try:
            result = fn(*args, **kwargs)
            if _reads.last is not None:
                for leaf in _tree.flatten(result)[0]:
                    _refuse_as_result(leaf)
        finally:
            _reads.depth -= 1
            _reads.last = earlier
            if _reads.sources and not _reads.depth:
                for source in _reads.sources:
                    source.clear()
                _reads.sources = ()
        traced = _reads.traced
        # `fn` swallowed the TraceError. Only an untraced run can tell whether a gradient is lost.
        if traced is not earlier_traced and traced and traced[1] == _engine.current_body():
            raise TraceError(traced[0])
        return result

    return checked


def refuse_constant_loss(loss: Any) -> None:
    """Raises if a loss added under `keeping_gradients` has lost its gradient to a read."""
    if _reads.last is not None and isinstance(loss, Tensor) and not _engine.needs_gradient(loss):
        x, line = _reads.last
        _refuse(x, f"{line} turns a value that needs a gradient into a constant loss")


def explain_rejection(error: BaseException) -> None:
    """If `error` is another library rejecting a tensor, adds the user's line and a remedy."""
    text = str(error)
    if _WAY_OUT in text or not isinstance(error, TypeError | ValueError | AttributeError):
        return
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    is_foreign = any(package_of(frame) in _LIBRARIES for frame, _ in frames)
    if _REJECTION.search(text) or (is_foreign and _OWN_TYPE.search(text)):
        line = _users_line([*frames, *traceback.walk_stack(sys._getframe(1))])
        error.args = (f"{text}\n\n{line} hands a steppe tensor to another library. {_WAY_OUT}",)


def _refuse_as_result(value: Any) -> None:
    """Raises if `value`, which may derive from the last read, holds floats but is no tensor."""
    is_float = isinstance(value, float) or "float" in str(getattr(value, "dtype", ""))
    is_numpys = isinstance(value, np.ndarray)
    if _reads.last and is_float and (is_numpys or not hasattr(value, "__steppe_tensor__")):
        x, line = _reads.last
        kind = "NumPy array" if is_numpys else f"{type(value).__module__}.{type(value).__name__}"
        _refuse(x, f"{line} turns a value that needs a gradient into a {kind}")


def refusal(cause: str) -> str:
    return f"{cause}, which steppe cannot differentiate. {_WAY_OUT}"


def _refuse(x: Tensor, cause: str) -> None:
    """Raises, and marks `x` so that tapes raise again if this error is caught."""
    message = refusal(cause)
    _engine.invalidate_gradients(x, message)
    raise RuntimeError(message)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _needs_no_gradient(frame: FrameType) -> bool:
    """A metric has none, and `custom_gradient` brings its own."""
    name = frame.f_code.co_name
    return name == "update_state" or (name == "decorated" and _module(frame) == "steppe._gradients")


def _enters_keras(frames: list[FrameType]) -> bool:
    """Whether the stack is in a Keras layer, loss or op that needs an automatic gradient."""
    if any(_needs_no_gradient(f) or _module(f).endswith(".custom_gradient") for f in frames):
        return False
    return any(_DIFFERENTIABLE_KERAS.match(_module(frame)) for frame in frames)


def _only_watches(frame: FrameType) -> bool:
    return bool(
        _WATCHING_MODULES.search(_module(frame)) or _FLAT_FUNCTIONS.fullmatch(frame.f_code.co_name)
    )


def _innermost_foreign(frames: list[FrameType]) -> list[FrameType]:
    """The foreign frames between the read and the user's code."""
    found: list[FrameType] = []
    for frame in frames:
        package = package_of(frame)
        if package in _LIBRARIES or (found and package == "tensorboard"):
            found.append(frame)
        elif package not in GO_BETWEENS:
            break
    return found


def _users_line(frames: list[tuple[FrameType, int]]) -> str:
    """The innermost line of the user's code, with the library function that it called, if any."""
    called = ""
    for frame, line in frames:
        package = package_of(frame)
        if package in _LIBRARIES:
            if frame.f_code.co_name not in ("error_handler", "op_dispatch_handler", "wrapper"):
                called = frame.f_code.co_name
        elif package not in GO_BETWEENS:
            return f"{frame.f_code.co_filename}:{line}" + (f" (in `{called}`)" if called else "")
    return f"`{called}`" if called else "The step"


_engine.set_read_hook(_before_read)
_engine.set_import_hook(_before_import)
