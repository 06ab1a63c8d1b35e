"""Imports Keras on the steppe backend, whatever KERAS_BACKEND and keras.json say."""

import os

_VARIABLE = "KERAS_BACKEND"

_before = os.environ.get(_VARIABLE)
os.environ[_VARIABLE] = "steppe"
try:
    import keras
finally:
    # Child processes keep their own choice.
    if _before is None:
        del os.environ[_VARIABLE]
    else:
        os.environ[_VARIABLE] = _before

if keras.backend.backend() != "steppe":
    raise ImportError(
        f"Keras is already running on {keras.backend.backend()}. Import steppe.tf before Keras and "
        "TensorFlow, or set KERAS_BACKEND=steppe."
    )
