"""Patches of the normalisations: they keep float64, and accept `synchronized=True`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from keras.src.backend.common import dtypes


def amend(module: Any) -> None:
    module.result_type = _result_type


def _result_type(*kinds: Any) -> Any:
    """A normalisation asks for at least float32, to which Keras would narrow float64."""
    return "float64" if kinds == ("float64", "float32") else dtypes.result_type(*kinds)


def accepting_synchronized(init: Callable[..., None]) -> Callable[..., None]:
    """Keras allows `synchronized` on TensorFlow alone, but steppe's `moments` supports it."""
    signature = inspect.signature(init)

    @functools.wraps(init)
    def accepting(self: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind(self, *args, **kwargs)
        synchronized = given.arguments.pop("synchronized", False)
        init(*given.args, **given.kwargs)
        self.synchronized = synchronized

    vars(accepting)["__signature__"] = signature
    return accepting
