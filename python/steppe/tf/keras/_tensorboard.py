"""Keras's callback over `tf.summary`, which spares it the import of TensorFlow."""

# Keras has no type annotations.
# mypy: allow-subclassing-any

import contextlib
from typing import Any

import keras

from steppe.tf import summary


class TensorBoard(keras.callbacks.TensorBoard):
    @property
    def summary(self) -> Any:
        return summary

    def _write_keras_model_summary(self) -> None:
        # As in Keras, a model that has no configuration is not drawn.
        if (file := self._train_writer._file) is not None:
            with contextlib.suppress(NotImplementedError, TypeError):
                file.write("graph_keras_model", "keras", self.model.to_json(), 0, content=b"1")
