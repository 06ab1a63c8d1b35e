"""Convolution, pooling and patches. Keras finds them in `nn`."""

from collections.abc import Callable
from typing import Any

from keras.src.backend.config import standardize_data_format

from keras_steppe.src.conversion import convert_to_tensor, promote, to_float
from steppe import Tensor, nn
from steppe._products import product
from steppe.typing import Integers

__all__ = [
    "adaptive_average_pool",
    "adaptive_max_pool",
    "average_pool",
    "conv",
    "conv_transpose",
    "depth_to_space",
    "depthwise_conv",
    "fold",
    "max_pool",
    "separable_conv",
    "space_to_depth",
    "unfold",
]

Op = Callable[..., Tensor]


def _convolution(op: Op) -> Op:
    def call(
        inputs: Any,
        kernel: Any,
        strides: Integers = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Integers = 1,
    ) -> Tensor:
        x, kernel = promote(inputs, kernel, at_least=float)
        options = strides, padding, standardize_data_format(data_format), dilation_rate
        return product(lambda x, kernel: op(x, kernel, *options), x, kernel)

    return call


def _pooling(op: Op) -> Op:
    def call(
        inputs: Any,
        pool_size: Integers,
        strides: Integers | None = None,
        padding: str = "valid",
        data_format: str | None = None,
    ) -> Tensor:
        return op(
            to_float(inputs), pool_size, strides, padding, standardize_data_format(data_format)
        )

    return call


def _adaptive_pooling(op: Op) -> Op:
    def call(inputs: Any, output_size: Integers, data_format: str | None = None) -> Tensor:
        return op(to_float(inputs), output_size, standardize_data_format(data_format))

    return call


def _block_move(op: Op) -> Op:
    def call(x: Any, block_size: int, data_format: str | None = "channels_last") -> Tensor:
        return op(convert_to_tensor(x), block_size, standardize_data_format(data_format))

    return call


conv = _convolution(nn.conv)
depthwise_conv = _convolution(nn.depthwise_conv)
max_pool = _pooling(nn.max_pool)
average_pool = _pooling(nn.average_pool)
adaptive_max_pool = _adaptive_pooling(nn.adaptive_max_pool)
adaptive_average_pool = _adaptive_pooling(nn.adaptive_average_pool)
space_to_depth = _block_move(nn.space_to_depth)
depth_to_space = _block_move(nn.depth_to_space)


def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Integers = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Integers = 1,
) -> Tensor:
    x, depthwise, pointwise = promote(inputs, depthwise_kernel, pointwise_kernel, at_least=float)
    options = strides, padding, standardize_data_format(data_format), dilation_rate
    return product(lambda x, d, p: nn.separable_conv(x, d, p, *options), x, depthwise, pointwise)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Integers = 1,
    padding: str = "valid",
    output_padding: Integers | None = None,
    data_format: str | None = None,
    dilation_rate: Integers = 1,
) -> Tensor:
    x, kernel = promote(inputs, kernel, at_least=float)
    options = strides, padding, output_padding, standardize_data_format(data_format), dilation_rate
    return product(lambda x, kernel: nn.conv_transpose(x, kernel, *options), x, kernel)


def unfold(
    x: Any,
    kernel_size: Integers,
    dilation: Integers = 1,
    padding: Integers = 0,
    stride: Integers = 1,
) -> Tensor:
    return nn.unfold(convert_to_tensor(x), kernel_size, dilation, padding, stride)


def fold(
    x: Any,
    output_size: Integers,
    kernel_size: Integers,
    dilation: Integers = 1,
    padding: Integers = 0,
    stride: Integers = 1,
) -> Tensor:
    return nn.fold(convert_to_tensor(x), output_size, kernel_size, dilation, padding, stride)
