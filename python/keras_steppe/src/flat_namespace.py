"""The backend under the names of Keras 3.15, which has no `ops` package and no `rnn` module."""

# ruff: noqa: F401
from keras_steppe.src import (
    IS_THREAD_SAFE,
    SUPPORTS_COMPLEX_DTYPES,
    SUPPORTS_RAGGED_TENSORS,
    SUPPORTS_SPARSE_TENSORS,
    Variable,
    compute_output_spec,
    device_scope,
    distribution_lib,
    name_scope,
    ops,
    random,
)
from keras_steppe.src.ops import core, image, linalg, math, nn, numpy
from keras_steppe.src.ops.core import (
    cast,
    cond,
    convert_to_numpy,
    convert_to_tensor,
    is_tensor,
    scatter,
    shape,
    stop_gradient,
    vectorized_map,
)
from keras_steppe.src.rnn import bidirectional_gru, bidirectional_lstm, cudnn_ok, gru, lstm, rnn

BackendVariable = Variable
random_seed_dtype = random.seed_dtype

# Keras 3.15 wants an op's signature to equal its own, in which `top_k` has no `is_stable`.
_top_k = math.top_k
math.top_k = lambda x, k, sorted=True: _top_k(x, k, sorted)  # type: ignore[misc, assignment]
