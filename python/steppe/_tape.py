"""TensorFlow's gradient tape."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

from steppe import _engine, _foreign, _tree
from steppe._engine import Variable, xp
from steppe._traces.strictness import refuse_for_eager_code


class GradientTape:
    """Records the ops on watched values inside its `with` blocks, to differentiate them later.

    A persistent tape allows any number of `gradient` calls, at no extra cost.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._engine_tape = _engine.Tape(persistent, watch_accessed_variables)
        self._is_traced = _engine.is_tracing()

    @property
    def _tape(self) -> _engine.Tape:
        if not self._is_traced:  # A replay would not repeat a layer's use of an outer tape.
            refuse_for_eager_code()
        return self._engine_tape

    def __enter__(self) -> Self:
        if self._tape.recording:
            raise ValueError("GradientTape: this tape is already recording")
        self._tape.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._tape.stop()
        if exception and isinstance(error := exception[1], Exception):
            _foreign.explain_rejection(error)

    def watch(self, tensor: Any) -> None:
        """Watches a tensor, a variable or a nest of them. By default, trainable variables are."""
        for leaf in _tree.flatten(tensor)[0]:
            self._tape.watch(leaf)

    def watched_variables(self) -> tuple[Variable, ...]:
        """The watched variables, in the order in which they were first read or watched."""
        return tuple(self._tape.watched_variables())

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Hides the ops in this block from the tape."""
        if not self._tape.recording:
            raise RuntimeError("stop_recording: the tape is not recording")
        self._tape.stop()
        try:
            yield
        finally:
            self._tape.start()

    def reset(self) -> None:
        """Forgets all that was recorded and watched."""
        self._tape.reset()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: str = "none",
    ) -> Any:
        """The gradient of the sum of the nest `target`, nested like `sources`.

        `output_gradients` weighs each target, with None for ones. A source that the targets do not
        depend on gives None, or zeros if `unconnected_gradients` is "zero".
        """
        if unconnected_gradients not in ("none", "zero"):
            raise ValueError(
                "gradient: unconnected_gradients must be 'none' or 'zero', "
                f"not {unconnected_gradients!r}"
            )
        if target is None:
            raise TypeError("gradient: the target must be a tensor or a nest of them, not None")
        targets, weights = _weighted_targets(target, output_gradients)
        leaves, structure = _tree.flatten(sources)
        gradients = self._tape.gradient(targets, leaves, weights)
        if unconnected_gradients == "zero":
            gradients = [
                xp.zeros_like(source) if gradient is None else gradient
                for source, gradient in zip(leaves, gradients, strict=True)
            ]
        return _tree.unflatten(structure, gradients)


def _weighted_targets(target: Any, output_gradients: Any) -> tuple[list[Any], list[Any]]:
    targets = _tree.flatten(target)[0]
    if output_gradients is None:
        return targets, []
    if isinstance(target, dict) and isinstance(output_gradients, dict):
        output_gradients = [output_gradients[key] for key in target]
    weights = _tree.flatten(output_gradients, none_is_leaf=True)[0]
    if len(weights) != len(targets):
        raise ValueError(f"gradient: {len(weights)} output gradients for {len(targets)} targets")
    return targets, weights
