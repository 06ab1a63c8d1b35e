"""Runs Keras's float8 mode without float8 tensors.

That mode keeps float weights, and only rounds values to float8 and back, which arithmetic can do.
"""

import functools
from collections.abc import Callable
from typing import Any

import ml_dtypes
from keras.src import ops

Method = Callable[..., Any]


def amend(module: Any) -> None:
    @functools.wraps(module.quantize_and_dequantize)
    def quantize_and_dequantize(
        inputs: Any, scale: Any, quantized_dtype: Any, compute_dtype: Any
    ) -> Any:
        limits, scale = ml_dtypes.finfo(quantized_dtype), ops.cast(scale, compute_dtype)
        x = ops.clip(ops.divide(inputs, scale), -float(limits.max), float(limits.max))
        return ops.multiply(
            ops.cast(_rounded(ops.cast(x, "float32"), limits), compute_dtype), scale
        )

    module.quantize_and_dequantize = quantize_and_dequantize


def _rounded(x: Any, limits: Any) -> Any:
    """To the nearest number of the format, ties to even. The gradient is that of a cast."""
    # Next to a power of two, `log2` may give either exponent. Both round to that power.
    exponent = ops.floor(ops.log2(ops.maximum(ops.abs(x), float(limits.smallest_normal))))
    spacing = ops.ldexp(ops.ones_like(x), ops.cast(exponent, "int32") - int(limits.nmant))
    return x + ops.stop_gradient(ops.round(x / spacing) * spacing - x)


def refusing_lora(method: Method) -> Method:
    """For `quantize` and `enable_lora`. Keras 3.15 refuses the pair only at the next call."""

    @functools.wraps(method)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        if method.__name__ == "enable_lora":
            clashes = self.quantization_mode == "float8"
        else:  # Keras's own wrapper passes the mode by name.
            clashes = self.lora_enabled and kwargs.get("mode") == "float8"
        if clashes:
            raise NotImplementedError(f"Layer '{self.name}' cannot have both LoRA and float8.")
        return method(self, *args, **kwargs)

    return checked
