"""The state that Keras keeps during a layer's call: losses, dropout masks, context arguments.

A trace's guards do not cover this state, so a replay of the call must change it as the call would.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

from keras.src.backend.common import global_state

from steppe import Tensor, _tree
from steppe._traces.strictness import Refusal, refuse_for_eager_code

Method = Callable[..., Any]


class _Thread(threading.local):
    changes: "Changes | None" = None


_thread = _Thread()


def of_thread() -> dict[str, Any]:
    """Keras's state for this thread. It is looked up each time, as `clear_session` replaces it."""
    state: dict[str, Any] = vars(global_state.GLOBAL_STATE_TRACKER)
    return state


def _context() -> Any:
    return of_thread().get("current_call_ctx")


def context_arguments() -> dict[str, Any] | None:
    """The arguments, such as `training`, that a layer hands down. None outside any layer's call."""
    if (context := _context()) is None:
        return None
    return {name: value for name, value in vars(context).items() if name != "entry_layer"}


@dataclass(frozen=True, slots=True)
class _Outcome:
    """What a replay must do to the call state."""

    # The layers whose earlier losses the call drops.
    cleared: list[weakref.ref[Any]]
    # For each loss, the layer that adds it.
    adders: list[weakref.ref[Any]]
    arguments: dict[str, Any] | None


class Changes:
    """Notes how a traced call changes the call state, and undoes those changes at its end."""

    def __enter__(self) -> Self:
        self.cleared: dict[int, Any] = {}
        self.called: dict[int, Any] = {}
        self.added: list[tuple[Any, Tensor]] = []
        self._context, self._arguments = _context(), context_arguments()
        _thread.changes = self
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        _thread.changes = None
        self.added = [(layer, x) for layer, x in self.added if any(x is y for y in layer._losses)]
        for layer, loss in self.added:
            layer._losses[:] = [x for x in layer._losses if x is not loss]
        self._arguments_after = context_arguments()
        is_same_context = _context() is self._context
        of_thread()["current_call_ctx"] = self._context
        if self._arguments is not None:
            entry = {"entry_layer": self._context.entry_layer}
            self._context.__dict__ = self._arguments | entry
        # A recurrent cell still holds its dropout masks if it was called without its layer, or if
        # the layer's call raised. A replay could not leave them there.
        masks = _dropout_masks(self.called.values(), traced=True)
        for cell, name in masks:
            vars(cell)[name] = None
        if kind is None and (masks or not is_same_context):
            raise Refusal

    def to_redo(self) -> tuple[_Outcome, list[Tensor]] | None:
        """The arguments for `redo`, if there is anything to do."""
        if not (self.cleared or self.added or self._arguments_after):
            return None
        if any(isinstance(x, Tensor) for x in (self._arguments_after or {}).values()):
            raise Refusal
        cleared = list(map(weakref.ref, self.cleared.values()))
        adders = [weakref.ref(layer) for layer, _ in self.added]
        return _Outcome(cleared, adders, self._arguments_after), [loss for _, loss in self.added]


def redo(outcome: _Outcome, losses: list[Tensor]) -> None:
    """Makes the changes of a traced call, with the losses that its replay has computed."""
    for reference in outcome.cleared:
        if (layer := reference()) is not None and layer._losses:
            layer._losses[:] = []
    for reference, loss in zip(outcome.adders, losses, strict=True):
        if (layer := reference()) is not None:
            layer._losses.append(loss)
    if outcome.arguments:
        vars(_context()).update(outcome.arguments)


def noting_calls(get_call_context: Method) -> Method:
    """Wraps `Layer._get_call_context`, to note the layers that are called or lose their losses."""

    @functools.wraps(get_call_context)
    def noting(self: Any) -> Any:
        if (changes := _thread.changes) is not None:
            changes.called[id(self)] = self
            # A recurrent layer would use the dropout masks that its cell has kept from an earlier
            # call, and no guard covers those.
            if "cell" in vars(self) and _dropout_masks([self], traced=False):
                refuse_for_eager_code()
            if _context() is None:
                changes.cleared |= {id(layer): layer for layer in self._flatten_layers()}
        return get_call_context(self)

    return noting


def note_losses(layer: Any, losses: Iterable[Tensor]) -> None:
    if (changes := _thread.changes) is not None:
        changes.added += [(layer, loss) for loss in losses]


def refusing_old_losses(get_own_losses: Method) -> Method:
    """Abandons an automatic trace that reads the losses of earlier calls, which no guard covers."""

    @functools.wraps(get_own_losses)
    def refusing(self: Any) -> Any:
        if (changes := _thread.changes) is not None and id(self) not in changes.cleared:
            refuse_for_eager_code()
        return get_own_losses(self)

    return refusing


def _dropout_masks(layers: Iterable[Any], *, traced: bool) -> list[tuple[Any, str]]:
    """The (cell, attribute) of each dropout mask that is traced, or that is not."""
    return [
        (cell, name)
        for layer in layers
        for cell in (layer._flatten_layers() if "cell" in vars(layer) else [layer])
        for name in ("_dropout_mask", "_recurrent_dropout_mask")
        for mask in _tree.flatten(vars(cell).get(name))[0][:1]
        if isinstance(mask, Tensor) and mask.is_symbolic == traced
    ]


def drop_dropout_masks(layers: Iterable[Any]) -> None:
    """Resets the recurrent cells' dropout masks after a call that has raised before it could."""
    for layer in layers:
        if hasattr(type(layer), "reset_recurrent_dropout_mask"):
            layer.reset_dropout_mask()
            layer.reset_recurrent_dropout_mask()
