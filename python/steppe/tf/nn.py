"""Activations, losses and normalisation, with the convolutions of `_convolution`."""

from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, nn, random
from steppe.tf._candidates import nce_loss as nce_loss
from steppe.tf._candidates import sampled_softmax_loss as sampled_softmax_loss
from steppe.tf._clipping import clip_by_norm
from steppe.tf._conversion import operands, tensor
from steppe.tf._convolution import *
from steppe.tf._indexing import take
from steppe.tf._missing import module_getattr
from steppe.tf._op import name_ops, op
from steppe.tf._open_tapes import OPEN_TAPES
from steppe.tf._seeds import SEEDS
from steppe.tf.distribute._strategy import replica_count
from steppe.tf.dtypes import as_dtype
from steppe.tf.math import in_top_k as in_top_k
from steppe.tf.math import l2_normalize as l2_normalize
from steppe.tf.math import log_softmax as log_softmax
from steppe.tf.math import sigmoid as sigmoid
from steppe.tf.math import softmax as softmax
from steppe.tf.math import softplus as softplus
from steppe.tf.math import softsign as softsign
from steppe.tf.math import tanh as tanh
from steppe.tf.math import top_k as top_k
from steppe.tf.math import zero_fraction as zero_fraction

__getattr__ = module_getattr(__name__)

_Op = Callable[..., Tensor]


def _activation(fn: _Op) -> _Op:
    return op(lambda features: fn(tensor(features)))


elu = _activation(nn.elu)
relu6 = _activation(nn.relu6)

_SELU_SCALE = 1.0507009873554805


@op
def relu(features: Any) -> Tensor:
    x = tensor(features)
    # Through `sign`, the gradient's own gradient is zeros and not None.
    return xp.where(x <= 0, 0, x * xp.sign(x)) if OPEN_TAPES.count > 1 else nn.relu(x)


@op
def selu(features: Any) -> Tensor:
    """At 0 it has the slope of the right side."""
    x = tensor(features)
    return xp.where(x == 0, x * _SELU_SCALE, nn.selu(x))


@op
def leaky_relu(features: Any, alpha: Any = 0.2) -> Tensor:
    x, slope = operands(features, alpha)
    return xp.where(x > 0, x, x * slope)


@op
def gelu(features: Any, approximate: bool = False) -> Tensor:
    return nn.gelu(tensor(features), approximate)


@op
def silu(features: Any, beta: Any = 1.0) -> Tensor:
    x, beta = operands(features, beta)
    return xp.multiply(x, nn.sigmoid(x * beta))


swish = silu


@op
def sigmoid_cross_entropy_with_logits(labels: Any = None, logits: Any = None) -> Tensor:
    return nn.binary_crossentropy(*_labels_and_logits(labels, logits), from_logits=True)


@op
def weighted_cross_entropy_with_logits(labels: Any, logits: Any, pos_weight: Any) -> Tensor:
    z, x = _labels_and_logits(labels, logits)
    if z.shape != x.shape:
        raise ValueError(f"The labels and the logits differ in shape: {z.shape} and {x.shape}.")
    return xp.add(z * tensor(pos_weight, x.dtype) * nn.softplus(-x), (1 - z) * nn.softplus(x))


@op
def softmax_cross_entropy_with_logits(labels: Any, logits: Any, axis: int = -1) -> Tensor:
    """As in TensorFlow, the gradient is the softmax less the labels, whatever their sum is."""
    z, x = _labels_and_logits(labels, logits)
    z = xp.broadcast_to(z, x.shape)
    total = xp.logsumexp(x, axis)
    correction = (1 - xp.sum(z, axis)) * (total - steppe.stop_gradient(total))
    return xp.add(nn.categorical_crossentropy(z, x, from_logits=True, axis=axis), correction)


@op
def sparse_softmax_cross_entropy_with_logits(labels: Any, logits: Any) -> Tensor:
    ids = tensor(labels)
    if not as_dtype(ids.dtype).is_integer:
        raise TypeError(f"The labels must be integers, not {ids.dtype}.")
    return nn.sparse_categorical_crossentropy(ids, tensor(logits), from_logits=True)


def _labels_and_logits(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    x = tensor(logits)
    return xp.astype(tensor(labels, x.dtype), x.dtype), x


@op
def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    """This replica's share of the mean over the examples of all replicas."""
    losses = tensor(per_example_loss)
    if sample_weight is not None:
        weights = xp.astype(tensor(sample_weight, losses.dtype), losses.dtype)
        if weights.ndim == losses.ndim + 1 and weights.shape[-1] == 1:
            weights = weights[..., 0]
        losses = losses * (weights[..., None] if 0 < weights.ndim == losses.ndim - 1 else weights)
    if global_batch_size is None:
        global_batch_size = losses.shape[0] * replica_count()
    return xp.divide_no_nan(xp.sum(losses), xp.astype(tensor(global_batch_size), losses.dtype))


@op
def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    return xp.divide(xp.sum(tensor(regularization_loss)), replica_count())


@op
def l2_loss(t: Any) -> Tensor:
    return xp.divide(xp.sum(xp.square(tensor(t))), 2)


@op
def moments(x: Any, axes: Any, shift: Any = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    x = tensor(x)
    if not as_dtype(x.dtype).is_floating:
        raise TypeError(f"moments: takes floats, not {x.dtype}: convert them with `tf.cast`")
    return nn.moments(x, axes, keepdims)


@op
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any
) -> Tensor:
    given = (1 if scale is None else scale, 0 if offset is None else offset, variance_epsilon)
    x, mean, variance, scale, offset, epsilon = operands(x, mean, variance, *given)
    return xp.add((x - mean) * (xp.rsqrt(variance + epsilon) * scale), offset)


@op
def dropout(x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None) -> Tensor:
    x = tensor(x)
    rate = rate if type(rate) in (int, float) else tensor(rate, x.dtype)
    return random.dropout(SEEDS.next_key(seed, ("uniform", x.dtype.name)), x, rate, noise_shape)


@op
def embedding_lookup(params: Any, ids: Any, max_norm: Any = None) -> Tensor:
    """A list of tables stands for their rows, one table after the other."""
    is_split = isinstance(params, list) and len(params) > 0
    table = xp.concatenate(operands(*params)) if is_split else tensor(params)
    rows = take(table, ids, 0, 0, "embedding_lookup")
    own_axes = range(rows.ndim - table.ndim + 1, rows.ndim)
    return rows if max_norm is None else clip_by_norm(rows, max_norm, own_axes)


@op
def crelu(features: Any, axis: int = -1) -> Tensor:
    x = tensor(features)
    return nn.relu(xp.concatenate([x, -x], axis))


@op
def log_poisson_loss(targets: Any, log_input: Any, compute_full_loss: bool = False) -> Tensor:
    z, x = _labels_and_logits(targets, log_input)
    loss = xp.subtract(xp.exp(x), x * z)
    if not compute_full_loss:
        return loss
    large = xp.maximum(z, 1)
    stirling = large * xp.log(large) - large + 0.5 * xp.log(2 * xp.pi * large)
    return xp.add(loss, xp.where(z > 1, stirling, 0))


@op
def weighted_moments(
    x: Any, axes: Any, frequency_weights: Any, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    x, weights = operands(x, frequency_weights)
    total = xp.sum(xp.broadcast_to(weights, x.shape), axes, keepdims=True)
    mean = xp.divide_no_nan(xp.sum(weights * x, axes, keepdims=True), total)
    variance = xp.divide_no_nan(xp.sum(weights * (x - mean) ** 2, axes, keepdims=True), total)
    return (mean, variance) if keepdims else (xp.squeeze(mean, axes), xp.squeeze(variance, axes))


@op
def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: int | None = None,
) -> Tensor:
    """The labels are dense."""
    x = xp.swapaxes(tensor(logits), 0, 1) if logits_time_major else tensor(logits)
    ids, *lengths = (xp.astype(tensor(n), "int32") for n in (labels, label_length, logit_length))
    return nn.ctc_loss(ids, x, lengths[0], lengths[1], (blank_index or 0) % x.shape[-1])


name_ops(globals())
