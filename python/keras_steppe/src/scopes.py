"""Name and device scopes."""

import contextlib
from typing import Any, Self

from keras.src.backend.common.name_scope import name_scope as keras_name_scope

import steppe


class name_scope(keras_name_scope):  # type: ignore[misc]
    """Also labels the engine's ops, so that dumps and errors name the layer."""

    def __enter__(self) -> Self:
        super().__enter__()
        # Keras enters no scope that only repeats the one around it.
        if self._pop_on_exit:
            self._label = steppe.name_scope(self.name)
            self._label.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._pop_on_exit:
            self._label.__exit__(*exception)
        super().__exit__(*exception)


def device_scope(device_name: str) -> contextlib.AbstractContextManager[None]:
    if not isinstance(device_name, str) or device_name.lower().partition(":")[0] != "cpu":
        raise ValueError(f"The steppe backend has only the device 'cpu:0', not {device_name!r}.")
    return contextlib.nullcontext()
