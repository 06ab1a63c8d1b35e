"""The Keras 3 backend for steppe. Choose it with KERAS_BACKEND=steppe."""

# Keras and its backend import each other, and only Keras can go first.
import keras  # noqa: F401
