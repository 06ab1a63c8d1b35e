"""Activations whose results remember their logits, for the cross-entropy that matches them."""

from typing import Any

from steppe._engine import Tensor, nn

# Attributes of the result. Keras's own `_keras_logits` does not say which activation it is for.
_OF_SIGMOID, _OF_SOFTMAX = "_sigmoid_logits", "_softmax_logits"


def sigmoid(logits: Tensor) -> Tensor:
    probabilities = nn.sigmoid(logits)
    vars(probabilities)[_OF_SIGMOID] = logits
    return probabilities


def softmax(logits: Tensor, axis: Any = -1) -> Tensor:
    probabilities = nn.softmax(logits, axis)
    if isinstance(axis, int) and logits.ndim:
        vars(probabilities)[_OF_SOFTMAX] = logits, axis % logits.ndim
    return probabilities


def of_sigmoid(probabilities: Any) -> Tensor | None:
    return getattr(probabilities, _OF_SIGMOID, None)


def of_softmax(probabilities: Any, axis: int) -> Tensor | None:
    """The logits, or None unless `probabilities` came from a softmax along this axis."""
    logits, along = getattr(probabilities, _OF_SOFTMAX, (None, None))
    return logits if logits is not None and axis in (along, along - logits.ndim) else None
