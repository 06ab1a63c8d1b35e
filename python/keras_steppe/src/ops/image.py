"""Image ops. The backend has none."""

from keras_steppe.src.missing import missing_ops

__getattr__ = missing_ops("ops.image")
