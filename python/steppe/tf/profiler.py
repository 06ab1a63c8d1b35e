"""TensorFlow's switches for a profile, which here write steppe's to the log folder."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import steppe
from steppe.tf._missing import module_getattr, namespace

_INSTEAD = "use `steppe profile --tensorflow`, or `steppe.profile()` in the program"
__getattr__ = module_getattr(__name__, _INSTEAD)

_FILE = "steppe-profile.json"
_running: list[Any] = []


def _start(logdir: Any, options: Any = None) -> None:
    if _running:
        raise RuntimeError("profiler: one has been started already")
    os.makedirs(logdir, exist_ok=True)
    _running.append(steppe.profile(os.path.join(logdir, _FILE)).__enter__())


def _stop(save: bool = True) -> None:
    if not _running:
        raise RuntimeError("profiler: none has been started")
    _running.pop().__exit__(None, None, None)


@contextlib.contextmanager
def _profile(logdir: Any, options: Any = None) -> Iterator[None]:
    _start(logdir)
    try:
        yield
    finally:
        _stop()


class _Trace(contextlib.AbstractContextManager["_Trace"]):
    """Does nothing: a profile finds the steps by itself."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def set_metadata(self, **kwargs: Any) -> None:
        pass


experimental = namespace(
    f"{__name__}.experimental",
    _INSTEAD,
    Profile=_profile,
    ProfilerOptions=lambda *args, **kwargs: None,
    Trace=_Trace,
    start=_start,
    stop=_stop,
)
