"""Name and device scopes."""

import contextlib
import sys
import weakref
from collections.abc import Sequence
from types import FrameType
from typing import Any, Self

from keras.src.backend.common import global_state
from keras.src.backend.common.name_scope import name_scope as keras_name_scope

import steppe
from keras_steppe.src.operators import promote_operands
from steppe import _engine
from steppe._sources import line_of, users_frame

# By a layer's id, the source line that made it. Only layers made during a profile are listed.
_made_at: dict[int, str] = {}


def note_source_line(layer: Any) -> None:
    """Notes the script's line that makes a layer, to which a profile assigns the layer's ops."""
    if not _engine.profiler.is_profiling():
        return
    frame: FrameType | None = sys._getframe(1)
    # Skips the `__init__` methods of the user's own subclass.
    while (frame := users_frame(frame)) and frame.f_locals.get("self") is layer:
        frame = frame.f_back
    if frame is not None:
        _made_at[id(layer)] = line_of(frame)
        weakref.finalize(layer, _made_at.pop, id(layer), None)


class name_scope(keras_name_scope):  # type: ignore[misc]
    """Keras opens one around every call of a layer, a loss or an optimizer.

    It also labels the engine's ops, so that dumps and errors name the layer, and puts the
    operators of tensors under Keras's dtype rules.
    """

    # While the scope is open: the engine's scope, and the promotion rule to restore.
    _entered: tuple[Any, Any] | None = None

    def __enter__(self) -> Self:
        super().__enter__()
        # Keras enters no scope that only repeats the one around it.
        if self._pop_on_exit:
            self._entered = steppe.name_scope(self.name), _engine.promotion_rule()
            self._entered[0].__enter__()
            _engine.set_promotion_rule(promote_operands)
            if _made_at and _engine.profiler.is_profiling() and id(self.caller) in _made_at:
                _engine.profiler.note_layer_site(_made_at[id(self.caller)])
        return self

    def __exit__(self, *exception: Any) -> None:
        self.leave_engine()
        super().__exit__(*exception)

    def leave_engine(self) -> None:
        if self._entered is not None:
            self._entered[0].__exit__(None, None, None)
            _engine.set_promotion_rule(self._entered[1])
            self._entered = None


def open_scopes() -> Sequence[Any]:
    """This thread's open name scopes, outermost first."""
    scopes: Sequence[Any] = global_state.get_global_attribute("name_scope_stack", ())
    return scopes


def close_scopes_beyond(count: int) -> None:
    """Closes the scopes that Ctrl-C has left open, by striking while one opened or closed."""
    stack = global_state.get_global_attribute("name_scope_stack", [])
    while len(stack) > count:
        if isinstance(scope := stack.pop(), name_scope):
            scope.leave_engine()


def device_scope(device_name: str) -> contextlib.AbstractContextManager[None]:
    if not isinstance(device_name, str):
        raise ValueError(f"A device is named by a string. Received: device_name='{device_name}'")
    return steppe.device(device_name.lower())
