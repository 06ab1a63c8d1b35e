"""The names that Keras takes from a pluggable backend."""

from keras_steppe.src import distribution_lib, ops, random, rnn, tracing
from keras_steppe.src.output_spec import compute_output_spec
from keras_steppe.src.scopes import device_scope, name_scope
from keras_steppe.src.variable import Variable

# Keras would otherwise run batch callbacks on other threads, behind the steps they report on.
IS_THREAD_SAFE = False
SUPPORTS_COMPLEX_DTYPES = False
SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = False
SUPPORTS_SPARSE_TENSORS = False

tracing.describe_keras()

__all__ = [
    "IS_THREAD_SAFE",
    "SUPPORTS_COMPLEX_DTYPES",
    "SUPPORTS_GRADIENT",
    "SUPPORTS_RAGGED_TENSORS",
    "SUPPORTS_SPARSE_TENSORS",
    "Variable",
    "compute_output_spec",
    "device_scope",
    "distribution_lib",
    "name_scope",
    "ops",
    "random",
    "rnn",
]
