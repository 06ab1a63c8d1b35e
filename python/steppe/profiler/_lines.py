"""Samples the line that the main thread is at, whenever it is not in the engine."""

import inspect
import signal
import threading
from types import FrameType

from steppe import _engine
from steppe._engine import profiler
from steppe._sources import defined_at, file_names, line_of

# Code in these modules is recording ops, if no trace is being made.
_RECORDING = (
    "keras.src.layers.",
    "keras.src.losses.",
    "keras.src.metrics.",
    "keras.src.ops.",
    "keras.src.optimizers.",
    "keras_steppe.src.ops.",
    "steppe._control",
    "steppe._gradients",
    "steppe._tape",
    "steppe.tf._tape",
)
_RECORDING_FUNCTIONS = frozenset(["_run_eagerly", "run_untraced"])
# Code in these modules, and what it calls, is the overhead around a call of a traced function.
_CALLING = (
    "steppe._function",
    "steppe.tf._function",
    "keras_steppe.src.replays",
    "keras_steppe.src.trainer",
)
# These modules wrap other code, so their frames say nothing about what was called.
_WRAPPERS = (
    "keras.src.utils.traceback_utils",
    "keras_steppe.src.amendments.",
    "contextlib",
    "importlib.",
)


class LineSampler:
    """Does nothing on another thread, or where the program handles the signal itself."""

    def __init__(self) -> None:
        self._ticker = None
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGURG) == signal.SIG_DFL:
            signal.signal(signal.SIGURG, _on_tick)
            self._ticker = profiler.Ticker()

    def stop(self) -> None:
        if self._ticker is None:
            return
        self._ticker.stop()
        self._ticker = None
        if signal.getsignal(signal.SIGURG) is _on_tick:
            signal.signal(signal.SIGURG, signal.SIG_DFL)
        profiler.take_ticks()


def _on_tick(_: int, frame: FrameType | None) -> None:
    """Reports the innermost line of the user's code, and the library function that it called."""
    ticks = profiler.take_ticks()
    innermost, callee, module = frame, "", ""
    is_recording = is_calling = False
    while frame is not None and file_names[frame.f_code.co_filename] is None:
        name, function = str(frame.f_globals.get("__name__")), frame.f_code.co_qualname
        if not _is_wrapper(name, function):
            callee, module = function, name
            is_calling |= module.startswith(_CALLING)
            is_recording |= (
                module.startswith(_RECORDING) or frame.f_code.co_name in _RECORDING_FUNCTIONS
            )
        frame = frame.f_back
    if frame is None or ticks == 0:
        return
    site = line_of(frame)
    if not module or module.startswith("steppe."):
        is_recording |= profiler.has_recorded_ops(site) and not is_calling
    kind = profiler.LineKind.OWN
    if is_recording and not _engine.is_tracing():
        kind = profiler.LineKind.RECORDING
    elif is_calling:
        kind = profiler.LineKind.CALLING
    package = module.partition(".")[0].removesuffix("_steppe")
    if "<locals>" in callee:  # The name of a library's wrapper would only confuse.
        callee = ""
    called = f"import {package}" if callee == "<module>" else callee and f"{package}: {callee}"
    if kind == profiler.LineKind.OWN and (source := _source_of_batches(innermost)):
        kind, called = profiler.LineKind.GENERATING, source
    profiler.sample_line(site, called, kind, ticks)


def _is_wrapper(module: str, function: str) -> bool:
    """A library's nested function is taken for a decorator's, unless its module tells a kind."""
    return module.startswith(_WRAPPERS) or (
        "<locals>" in function and not module.startswith(_RECORDING + _CALLING)
    )


def _source_of_batches(frame: FrameType | None) -> str:
    """Names the outermost generator or iterator that the user's code is waiting for, if any."""
    name = ""
    while frame is not None:
        code, caller = frame.f_code, frame.f_back
        if caller is not None and file_names[caller.f_code.co_filename] is not None:
            if code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>":
                name = f"the generator `{code.co_name}`{defined_at(code)}"
            elif code.co_name == "__next__" or (code.co_name == "__getitem__" and defined_at(code)):
                name = f"the data set `{code.co_qualname.rpartition('.')[0]}`{defined_at(code)}"
        frame = caller
    return name
