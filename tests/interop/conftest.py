"""Puts Keras on steppe before TensorFlow or a test imports it."""

import os

os.environ["KERAS_BACKEND"] = "steppe"
