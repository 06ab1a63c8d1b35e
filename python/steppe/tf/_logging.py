"""The switches of TensorFlow's own messages, which programs set to keep it quiet."""

import logging
from collections.abc import Callable
from typing import Any

from steppe.tf import compat
from steppe.tf._missing import namespace

__all__ = ["autograph", "get_logger"]


def get_logger() -> logging.Logger:
    return logging.getLogger("tensorflow")


# Programs in TensorFlow 2's style use this part of `tf.compat.v1` too.
_v1_logging = namespace(
    "steppe.tf.compat.v1.logging",
    "use Python's `logging`",
    set_verbosity=get_logger().setLevel,
    **{name: getattr(logging, name) for name in ("DEBUG", "INFO", "WARN", "ERROR", "FATAL")},
)
vars(compat)["v1"] = namespace(
    "steppe.tf.compat.v1", "write the program in TensorFlow 2's style", logging=_v1_logging
)


def _set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Does nothing: the conversion of control flow logs nothing."""


def _do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Only code that needs it is rewritten, so this has nothing to prevent."""
    return _do_not_convert if func is None else func


autograph = namespace(
    "steppe.tf.autograph",
    "leave it out: `tf.function` converts control flow where it must",
    set_verbosity=_set_verbosity,
    experimental=namespace("steppe.tf.autograph.experimental", do_not_convert=_do_not_convert),
)
