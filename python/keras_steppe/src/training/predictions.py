"""Collects the results of `predict`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_steppe.src.training.arrays import Array
from steppe import _tree
from steppe._strings import StringTensor


class Predictions:
    """Joins the steps' results along their first axes, in arrays that the engine can write to."""

    def __init__(self, expected_steps: int | None) -> None:
        self._steps_left = expected_steps or 0
        self._structure: _tree.Structure = None
        self._outputs: list[_Output] = []

    def sinks(
        self, structure: _tree.Structure, specs: Sequence[tuple[Any, Any]], steps: int
    ) -> list[Array]:
        """Arrays for the results of `steps` steps. Tell `commit` how many were written."""
        if self._structure is None:
            self._structure, self._outputs = structure, [_Output() for _ in specs]
        return [
            output.room(tuple(shape), dtype, steps, max(steps, self._steps_left))
            for output, (shape, dtype) in zip(self._outputs, specs, strict=True)
        ]

    def commit(self, steps: int) -> None:
        self._steps_left -= steps
        for output in self._outputs:
            output.commit(steps)

    def append(self, result: Any) -> None:
        structure = self._structure or _tree.flatten(result)[1]
        tensors = _tree.flatten_like(structure, result, "predict: each batch's result")
        sinks = self.sinks(structure, [(x.shape, _dtype_of(x)) for x in tensors], 1)
        for sink, tensor in zip(sinks, tensors, strict=True):
            sink[...] = np.asarray(tensor)
        self.commit(1)

    def result(self) -> Any:
        if self._structure is None:
            raise ValueError("`predict` got no batches, or no results from them.")
        return _tree.unflatten(self._structure, [output.joined() for output in self._outputs])


def _dtype_of(tensor: Any) -> Any:
    return object if isinstance(tensor, StringTensor) else tensor.dtype


class _Output:
    """One array of the result. It is allocated once, unless the steps' shape or number changes."""

    def __init__(self) -> None:
        self._full_pieces: list[Array] = []
        self._piece: Array | None = None
        self._filled = 0
        self._step_rows = 0

    def room(self, shape: tuple[int, ...], dtype: Any, steps: int, steps_left: int) -> Array:
        if not shape:
            raise ValueError("`predict` cannot join scalar results: they need a batch axis.")
        self._step_rows = shape[0]
        rows = steps * shape[0]
        piece = self._piece
        if piece is None or piece.shape[1:] != shape[1:] or self._filled + rows > len(piece):
            if piece is not None:
                self._full_pieces.append(piece[: self._filled])
            piece = self._piece = np.empty((steps_left * shape[0], *shape[1:]), dtype)
            self._filled = 0
        return piece[self._filled : self._filled + rows]

    def commit(self, steps: int) -> None:
        self._filled += steps * self._step_rows

    def joined(self) -> Array:
        assert self._piece is not None
        last = self._piece[: self._filled]
        return np.concatenate([*self._full_pieces, last]) if self._full_pieces else last
