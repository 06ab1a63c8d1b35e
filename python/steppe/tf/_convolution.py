"""Convolution and pooling."""

import functools
from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from steppe import Tensor, nn
from steppe._products import product
from steppe.tf._conversion import operands, tensor
from steppe.tf._op import name_ops, op

__all__ = (
    "atrous_conv2d avg_pool avg_pool1d avg_pool2d avg_pool3d bias_add conv1d conv1d_transpose "
    "conv2d conv2d_transpose conv3d conv3d_transpose conv_transpose convolution depth_to_space "
    "depthwise_conv2d local_response_normalization lrn max_pool max_pool1d max_pool2d max_pool3d "
    "pool separable_conv2d space_to_depth"
).split()

_Op = Callable[..., Tensor]


@op
def bias_add(value: Any, bias: Any, data_format: str | None = None) -> Tensor:
    x, bias = operands(value, bias)
    return xp.add(
        x, bias.reshape(-1, *[1] * (x.ndim - 2)) if _channels_first(data_format) else bias
    )


@op
def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    return _convolve(nn.conv, input, filters, strides, padding, data_format, dilations)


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


def _with_format(default_format: str) -> _Op:
    def convolve(
        input: Any,
        filters: Any,
        strides: Any,
        padding: Any,
        data_format: str = default_format,
        dilations: Any = None,
    ) -> Tensor:
        return _convolve(nn.conv, input, filters, strides, padding, data_format, dilations)

    return op(convolve)


conv2d = _with_format("NHWC")
conv3d = _with_format("NDHWC")


@op
def atrous_conv2d(value: Any, filters: Any, rate: Any, padding: Any) -> Tensor:
    return _convolve(nn.conv, value, filters, 1, padding, None, rate)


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
def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return _convolve(nn.conv, x, pointwise_filter, 1, "VALID", data_format, None)


def _transposed(default_format: str | None) -> _Op:
    def transpose(
        input: Any,
        filters: Any,
        output_shape: Any,
        strides: Any,
        padding: Any = "SAME",
        data_format: str | None = default_format,
        dilations: Any = None,
    ) -> Tensor:
        """The gradient of the convolution of an input of `output_shape`."""
        x, filters = operands(input, filters)
        forward = functools.partial(
            convolution, padding=padding, data_format=data_format, dilations=dilations
        )
        zeros = xp.zeros(output_shape, x.dtype)
        if (due := forward(zeros, filters, strides).shape) != x.shape:
            raise ValueError(f"conv_transpose: that output needs the shape {due}, not {x.shape}")
        result: Tensor = steppe.grad(lambda y: xp.sum(forward(y, filters, strides) * x))(zeros)
        return result

    return op(transpose)


conv_transpose = _transposed(None)
conv1d_transpose = _transposed("NWC")
conv2d_transpose = _transposed("NHWC")
conv3d_transpose = _transposed("NDHWC")


def _convolve(
    fn: _Op, x: Any, kernel: Any, strides: Any, padding: Any, data_format: Any, dilations: Any
) -> Tensor:
    x, kernel = operands(x, kernel)
    if (extra := x.ndim - kernel.ndim) > 0:  # Several batch axes.
        merged = x.reshape(-1, *x.shape[extra + 1 :])
        y = _convolve(fn, merged, kernel, strides, padding, data_format, dilations)
        return y.reshape(*x.shape[: extra + 1], *y.shape[1:])
    if not isinstance(padding, str):  # A pair of widths for each axis.
        x, padding = xp.pad(x, padding), "VALID"
    strides, dilations = (_spatial(n, x, data_format) for n in (strides, dilations))
    options = strides, padding.lower(), _layout(data_format), dilations
    return product(lambda x, kernel: fn(x, kernel, *options), x, kernel)


def _pooling(fn: _Op, default_format: str | None) -> _Op:
    def pool(
        input: Any, ksize: Any, strides: Any, padding: Any, data_format: Any = default_format
    ) -> Tensor:
        x = tensor(input)
        if not isinstance(padding, str):
            if fn is not nn.max_pool:
                raise ValueError('An average takes the padding "SAME" or "VALID".')
            x, padding = xp.pad(x, padding, "edge"), "VALID"
        if _is_across_channels(ksize, strides, x, data_format):
            return xp.max(x.reshape(*x.shape[:-1], -1, ksize[-1]), -1)
        ksize, strides = (_spatial(n, x, data_format) for n in (ksize, strides))
        return fn(x, ksize, strides, padding.lower(), _layout(data_format))

    def _is_across_channels(ksize: Any, strides: Any, x: Tensor, data_format: Any) -> bool:
        if fn is not nn.max_pool or _channels_first(data_format) or isinstance(ksize, int):
            return False
        return ksize == strides and [*ksize[:-1]] == [1] * (x.ndim - 1)

    return op(pool)


avg_pool = _pooling(nn.average_pool, None)
avg_pool1d = _pooling(nn.average_pool, "NWC")
avg_pool2d = _pooling(nn.average_pool, "NHWC")
avg_pool3d = _pooling(nn.average_pool, "NDHWC")
max_pool = _pooling(nn.max_pool, None)
max_pool1d = _pooling(nn.max_pool, "NWC")
max_pool2d = _pooling(nn.max_pool, "NHWC")
max_pool3d = _pooling(nn.max_pool, "NDHWC")


@op
def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
) -> Tensor:
    if pooling_type not in ("AVG", "MAX"):
        raise ValueError(f'pool: the type is "AVG" or "MAX", not {pooling_type!r}')
    fn = max_pool if pooling_type == "MAX" else avg_pool
    return fn(input, window_shape, strides, padding, data_format)


def _moving_blocks(fn: _Op) -> _Op:
    def move(input: Any, block_size: int, data_format: str = "NHWC") -> Tensor:
        if not _channels_first(data_format):
            return fn(tensor(input), block_size)
        return xp.moveaxis(fn(xp.moveaxis(tensor(input), 1, -1), block_size), -1, 1)

    return op(move)


depth_to_space = _moving_blocks(nn.depth_to_space)
space_to_depth = _moving_blocks(nn.space_to_depth)


@op
def local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    x = tensor(input)
    squares = xp.pad(xp.square(x), [*[(0, 0)] * (x.ndim - 1), (depth_radius, depth_radius)])
    total = sum(squares[..., i : i + x.shape[-1]] for i in range(2 * depth_radius + 1))
    return xp.divide(x, xp.power(bias + alpha * total, beta))


lrn = local_response_normalization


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
