"""What Keras keeps of a call between its layers: losses, dropout masks and context arguments.

Guards leave these alone, so a replay of a call must change them as the call would.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

from keras.src.backend.common.global_state import GLOBAL_STATE_TRACKER

from steppe import Tensor
from steppe._traces.strictness import Refusal, refuse_for_eager_code

Method = Callable[..., Any]


class _Thread(threading.local):
    changes: "Changes | None" = None


_thread = _Thread()


def _context() -> Any:
    return vars(GLOBAL_STATE_TRACKER).get("current_call_ctx")


def context_arguments() -> dict[str, Any] | None:
    """Such as `training`, which a layer hands down. None outside any layer's call."""
    if (context := _context()) is None:
        return None
    return {name: value for name, value in vars(context).items() if name != "entry_layer"}


@dataclass(frozen=True, slots=True)
class _Outcome:
    cleared: list[weakref.ref[Any]]
    # The layer of each loss.
    adders: list[weakref.ref[Any]]
    arguments: dict[str, Any] | None


class Changes:
    """Notes them while a call is traced, and takes the traced losses out of their layers again."""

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
        GLOBAL_STATE_TRACKER.current_call_ctx = self._context
        if self._arguments is not None:
            entry = {"entry_layer": self._context.entry_layer}
            self._context.__dict__ = self._arguments | entry
        if kind is not None:
            drop_dropout_masks(self.called.values())
        elif not is_same_context:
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
    for reference in outcome.cleared:
        if (layer := reference()) is not None and layer._losses:
            layer._losses[:] = []
    for reference, loss in zip(outcome.adders, losses, strict=True):
        if (layer := reference()) is not None:
            layer._losses.append(loss)
    if outcome.arguments:
        vars(_context()).update(outcome.arguments)


def noting_calls(get_call_context: Method) -> Method:
    """An outermost call drops the losses of all its layers."""

    @functools.wraps(get_call_context)
    def noting(self: Any) -> Any:
        if (changes := _thread.changes) is not None:
            changes.called[id(self)] = self
            if _context() is None:
                changes.cleared |= {id(layer): layer for layer in self._flatten_layers()}
        return get_call_context(self)

    return noting


def note_losses(layer: Any, losses: Iterable[Tensor]) -> None:
    if (changes := _thread.changes) is not None:
        changes.added += [(layer, loss) for loss in losses]


def refusing_old_losses(get_own_losses: Method) -> Method:
    """No guard covers the losses that earlier calls have left."""

    @functools.wraps(get_own_losses)
    def refusing(self: Any) -> Any:
        if (changes := _thread.changes) is not None and id(self) not in changes.cleared:
            refuse_for_eager_code()
        return get_own_losses(self)

    return refusing


def drop_dropout_masks(layers: Iterable[Any]) -> None:
    """A recurrent cell keeps its masks until the end of the layer's call, which has not come."""
    for layer in layers:
        if hasattr(type(layer), "reset_recurrent_dropout_mask"):
            layer.reset_dropout_mask()
            layer.reset_recurrent_dropout_mask()
