"""Activations, losses, normalisation and attention."""

import warnings
from typing import Any

from keras.src.backend import config
from keras.src.backend.common import standardize_dtype

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, promote, to_float, to_labels
from keras_steppe.src.masks import without_masked_steps
from keras_steppe.src.ops.convolution import *  # noqa: F403
from keras_steppe.src.ops.wrappers import unary
from steppe import Tensor, _logits, nn
from steppe._products import product

relu = unary(nn.relu)
relu6 = unary(nn.relu6)
selu = unary(nn.selu, to_float)
log_sigmoid = unary(nn.log_sigmoid, to_float)
hard_sigmoid = unary(nn.hard_sigmoid, to_float)
sparse_sigmoid = unary(nn.sparse_sigmoid, to_float)
silu = unary(nn.silu, to_float)
hard_silu = unary(nn.hard_silu, to_float)
softplus = unary(nn.softplus, to_float)
sparse_plus = unary(nn.sparse_plus, to_float)
softsign = unary(nn.softsign, to_float)
hard_tanh = unary(nn.hard_tanh, to_float)
tanh_shrink = unary(nn.tanh_shrink, to_float)
tanh = unary(xp.tanh, to_float)


def leaky_relu(x: Any, negative_slope: float = 0.2) -> Tensor:
    return nn.leaky_relu(to_float(x), negative_slope)


def elu(x: Any, alpha: float = 1.0) -> Tensor:
    return nn.elu(to_float(x), alpha)


def celu(x: Any, alpha: float = 1.0) -> Tensor:
    return nn.celu(to_float(x), alpha)


def gelu(x: Any, approximate: bool = True) -> Tensor:
    return nn.gelu(to_float(x), bool(approximate))


def glu(x: Any, axis: int = -1) -> Tensor:
    return nn.glu(to_float(x), axis)


def squareplus(x: Any, b: float = 4) -> Tensor:
    return nn.squareplus(to_float(x), b)


def soft_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    return nn.soft_shrink(to_float(x), threshold)


def hard_shrink(x: Any, threshold: float = 0.5) -> Tensor:
    return nn.hard_shrink(to_float(x), threshold)


def threshold(x: Any, threshold: float, default_value: float) -> Tensor:
    return nn.threshold(to_float(x), threshold, default_value)


def sparsemax(x: Any, axis: int = -1) -> Tensor:
    return nn.sparsemax(to_float(x), axis)


def sigmoid(x: Any) -> Tensor:
    return _logits.sigmoid(to_float(x))


def softmax(x: Any, axis: Any = -1) -> Tensor:
    return _logits.softmax(to_float(x), axis)


def log_softmax(x: Any, axis: Any = -1) -> Tensor:
    return nn.log_softmax(to_float(x), axis)


def one_hot(
    x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    labels = to_labels(convert_to_tensor(x, sparse=sparse))
    return xp.one_hot(labels, int(num_classes), axis, standardize_dtype(dtype))


def multi_hot(
    x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Tensor:
    encoded = one_hot(x, num_classes, axis, dtype, sparse)
    return xp.max(encoded, axis=1 if encoded.ndim > 2 else 0)


def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    output, from_logits = _prefer(_logits.of_softmax(output, axis), output, from_logits)
    target = convert_to_tensor(target, output.dtype)
    return nn.categorical_crossentropy(target, output, from_logits, axis, config.epsilon())


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    output, from_logits = _prefer(_logits.of_softmax(output, axis), output, from_logits)
    labels = to_labels(target)
    if labels.ndim == output.ndim and labels.shape[axis] == 1:
        labels = xp.squeeze(labels, axis)
    return nn.sparse_categorical_crossentropy(labels, output, from_logits, axis, config.epsilon())


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    output, from_logits = _prefer(_logits.of_sigmoid(output), output, from_logits)
    target = convert_to_tensor(target, output.dtype)
    return nn.binary_crossentropy(target, output, from_logits, config.epsilon())


def ctc_loss(
    target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0
) -> Tensor:
    target, target_length, output_length = (
        convert_to_tensor(x, "int32") for x in (target, target_length, output_length)
    )
    output, output_length = without_masked_steps(output, output_length)
    return nn.ctc_loss(target, to_float(output), target_length, output_length, mask_index)


def ctc_decode(
    inputs: Any,
    sequence_lengths: Any,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Tensor, Tensor]:
    if strategy not in ("greedy", "beam_search"):
        raise ValueError(f"ctc_decode: Invalid strategy {strategy!r}: use greedy or beam_search.")
    inputs, lengths = without_masked_steps(inputs, convert_to_tensor(sequence_lengths, "int32"))
    blank = -1 if mask_index is None else mask_index
    return nn.ctc_decode(
        to_float(inputs), lengths, strategy, beam_width, top_paths, bool(merge_repeated), blank
    )


def psnr(x1: Any, x2: Any, max_val: Any) -> Tensor:
    x1, x2 = promote(x1, x2, at_least=float)
    return nn.psnr(x1, x2, max_val)


def moments(
    x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """A step sees the whole batch, over all ranks, so its moments are always synchronised."""
    return nn.moments(to_float(x), axes, keepdims)


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: float = 1e-3,
) -> Tensor:
    x, mean, variance = promote(x, mean, variance, at_least=float)
    offset, scale = (None if v is None else convert_to_tensor(v, x.dtype) for v in (offset, scale))
    return nn.batch_normalization(x, mean, variance, axis, offset, scale, epsilon)


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: Any = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """`flash_attention` changes nothing: there is one path."""
    query, key, value = promote(query, key, value, at_least=float)
    if query.ndim != 4:
        raise ValueError(
            "dot_product_attention: the query must be 4D, (batch, length, heads, depth), "
            f"not of shape {query.shape}."
        )
    bias, mask = (None if x is None else convert_to_tensor(x) for x in (bias, mask))
    options = bias, mask, scale, bool(is_causal), attn_logits_soft_cap
    return product(lambda q, k, v: nn.dot_product_attention(q, k, v, *options), query, key, value)


def _prefer(logits: Tensor | None, output: Any, from_logits: bool) -> tuple[Tensor, bool]:
    """Uses the logits behind a softmax or sigmoid, as TensorFlow does: they don't saturate."""
    if logits is None:
        return to_float(output), bool(from_logits)
    if from_logits:
        warnings.warn(
            "A cross-entropy got `from_logits=True`, but its input is the result of a softmax or "
            "a sigmoid. It uses the logits from before that activation.",
            stacklevel=3,
        )
    return logits, True
