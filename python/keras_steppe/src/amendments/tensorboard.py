"""The profiler behind `TensorBoard(profile_batch=...)`.

It writes each batch's time and work as trace events, and the program that the batches ran.
"""

import functools
import gzip
import inspect
import json
import os
import time
from typing import Any

from keras.src.utils import file_utils

import steppe

_COUNTERS = ("traces", "programs_compiled", "programs_run", "product_flops", "elements")


class Profiler:
    """Has the functions that the callback looks for in `keras.src.backend.tensorboard`."""

    def __init__(self) -> None:
        self._folder = ""
        self._events: list[dict[str, Any]] = []

    def start_trace(self, logdir: str) -> None:
        self._folder, self._events = logdir, []

    def start_batch_trace(self, batch: int) -> tuple[int, Any, float]:
        return batch, steppe.config.counters(), time.perf_counter()

    def stop_batch_trace(self, start: tuple[int, Any, float]) -> None:
        batch, before, began = start
        seconds, after = time.perf_counter() - began, steppe.config.counters()
        work = {name: getattr(after, name) - getattr(before, name) for name in _COUNTERS}
        span = {"ph": "X", "pid": os.getpid(), "tid": 0, "ts": 1e6 * began, "dur": 1e6 * seconds}
        self._events.append({"name": f"batch {batch}", **span, "args": work})

    def stop_trace(self, save: bool) -> None:
        if not save:
            return
        run = file_utils.join(
            self._folder, "plugins", "profile", time.strftime("%Y_%m_%d_%H_%M_%S")
        )
        file_utils.makedirs(run)
        with file_utils.File(file_utils.join(run, "steppe.trace.json.gz"), "wb") as file:
            file.write(gzip.compress(json.dumps({"traceEvents": self._events}).encode()))
        with file_utils.File(file_utils.join(run, "steppe.program.txt"), "w") as file:
            file.write(steppe.config.last_program())


def amend(module: Any) -> None:
    """Sets `profile_batch` after the constructor, which refuses it on an unknown backend."""
    construct = module.TensorBoard.__init__
    signature = inspect.signature(construct)

    @functools.wraps(construct)
    def construct_then_profile(self: Any, *args: Any, **kwargs: Any) -> None:
        call = signature.bind(self, *args, **kwargs)
        batches, call.arguments["profile_batch"] = call.arguments.get("profile_batch", 0), 0
        construct(*call.args, **call.kwargs)
        self._init_profile_batch(batches)

    module.TensorBoard.__init__ = construct_then_profile
    module.backend.tensorboard = Profiler()
