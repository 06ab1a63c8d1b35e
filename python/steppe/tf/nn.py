"""Activations, losses, convolution and pooling."""

import functools
from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, nn, random
from steppe.tf._clipping import clip_by_norm
from steppe.tf._conversion import name_ops, op, operands, tensor
from steppe.tf._missing import module_getattr
from steppe.tf._seeds import next_key
from steppe.tf.math import in_top_k as in_top_k
from steppe.tf.math import l2_normalize as l2_normalize
from steppe.tf.math import log_softmax as log_softmax
from steppe.tf.math import sigmoid as sigmoid
from steppe.tf.math import softmax as softmax
from steppe.tf.math import softplus as softplus
from steppe.tf.math import tanh as tanh
from steppe.tf.math import top_k as top_k

__getattr__ = module_getattr(__name__)

_Op = Callable[..., Tensor]


def _activation(fn: _Op) -> _Op:
    return op(lambda features: fn(tensor(features)))


elu = _activation(nn.elu)
relu = _activation(nn.relu)
relu6 = _activation(nn.relu6)
selu = _activation(nn.selu)
softsign = _activation(nn.softsign)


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
    return xp.add(z * tensor(pos_weight, x.dtype) * nn.softplus(-x), (1 - z) * nn.softplus(x))


@op
def softmax_cross_entropy_with_logits(labels: Any, logits: Any, axis: int = -1) -> Tensor:
    z, x = _labels_and_logits(labels, logits)
    return nn.categorical_crossentropy(z, x, from_logits=True, axis=axis)


@op
def sparse_softmax_cross_entropy_with_logits(labels: Any, logits: Any) -> Tensor:
    return nn.sparse_categorical_crossentropy(tensor(labels), tensor(logits), from_logits=True)


def _labels_and_logits(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    x = tensor(logits)
    return xp.astype(tensor(labels, x.dtype), x.dtype), x


@op
def l2_loss(t: Any) -> Tensor:
    return xp.divide(xp.sum(xp.square(tensor(t))), 2)


@op
def moments(x: Any, axes: Any, shift: Any = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return nn.moments(tensor(x), axes, keepdims)


@op
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any
) -> Tensor:
    given = (1 if scale is None else scale, 0 if offset is None else offset, variance_epsilon)
    x, mean, variance, scale, offset, epsilon = operands(x, mean, variance, *given)
    return xp.add((x - mean) * (xp.rsqrt(variance + epsilon) * scale), offset)


@op
def bias_add(value: Any, bias: Any, data_format: str | None = None) -> Tensor:
    x, bias = operands(value, bias)
    return xp.add(
        x, bias.reshape(-1, *[1] * (x.ndim - 2)) if _channels_first(data_format) else bias
    )


@op
def dropout(x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None) -> Tensor:
    x = tensor(x)
    rate = rate if type(rate) in (int, float) else tensor(rate, x.dtype)
    return random.dropout(next_key(seed), x, rate, noise_shape)


@op
def embedding_lookup(params: Any, ids: Any, max_norm: Any = None) -> Tensor:
    ids = tensor(ids)
    rows = xp.take(tensor(params), ids, 0)
    return rows if max_norm is None else clip_by_norm(rows, max_norm, range(ids.ndim, rows.ndim))


@op
def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str = "NWC",
    dilations: Any = None,
) -> Tensor:
    return _convolve(nn.conv, input, filters, stride, padding, data_format, dilations)


@op
def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
) -> Tensor:
    return _convolve(nn.conv, input, filters, strides, padding, data_format, dilations)


@op
def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    return _convolve(nn.depthwise_conv, input, filter, strides, padding, data_format, dilations)


@op
def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
) -> Tensor:
    """The gradient of `conv2d` on an input of `output_shape`."""
    x, filters = operands(input, filters)
    forward = functools.partial(
        conv2d, padding=padding, data_format=data_format, dilations=dilations
    )
    zeros = xp.zeros(output_shape, x.dtype)
    result: Tensor = steppe.grad(lambda y: xp.sum(forward(y, filters, strides) * x))(zeros)
    return result


def _convolve(
    fn: _Op, x: Any, kernel: Any, strides: Any, padding: Any, data_format: Any, dilations: Any
) -> Tensor:
    x, kernel = operands(x, kernel)
    if not isinstance(padding, str):  # A pair of widths for each axis.
        x, padding = xp.pad(x, padding), "VALID"
    strides, dilations = (_spatial(n, x, data_format) for n in (strides, dilations))
    return fn(x, kernel, strides, padding.lower(), _layout(data_format), dilations)


def _pooling(fn: _Op, default_format: str | None) -> _Op:
    def pool(
        input: Any, ksize: Any, strides: Any, padding: str, data_format: Any = default_format
    ) -> Tensor:
        x = tensor(input)
        ksize, strides = (_spatial(n, x, data_format) for n in (ksize, strides))
        return fn(x, ksize, strides, padding.lower(), _layout(data_format))

    return op(pool)


avg_pool = _pooling(nn.average_pool, None)
avg_pool2d = _pooling(nn.average_pool, "NHWC")
max_pool = _pooling(nn.max_pool, None)
max_pool2d = _pooling(nn.max_pool, "NHWC")


def _channels_first(data_format: str | None) -> bool:
    return data_format is not None and data_format.startswith("NC")


def _layout(data_format: str | None) -> str:
    return "channels_first" if _channels_first(data_format) else "channels_last"


def _spatial(sizes: Any, x: Tensor, data_format: str | None) -> Any:
    """TensorFlow takes one size, one for each spatial axis, or one for each axis of `x`."""
    if not isinstance(sizes, list | tuple):
        return 1 if sizes is None else sizes
    if len(sizes) != x.ndim:
        return sizes[0] if len(sizes) == 1 else sizes
    batch, *spatial = sizes
    if (batch, spatial.pop(0 if _channels_first(data_format) else -1)) != (1, 1):
        raise ValueError(f"Windows and strides must be 1 along the batch and channels: {sizes}")
    return spatial


name_ops(globals())
