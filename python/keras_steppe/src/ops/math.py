"""Keras's `math` ops."""

from typing import Any

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, name_of, promote, to_float
from keras_steppe.src.ops.wrappers import Op
from steppe import Tensor

Complex = tuple[Tensor, Tensor]

# The constant term of each raised cosine.
_WINDOWS = {"hann": 0.5, "hamming": 0.54}


def erf(x: Any) -> Tensor:
    return xp.erf(to_float(x))


def erfc(x: Any) -> Tensor:
    return xp.erfc(to_float(x))


def erfinv(x: Any) -> Tensor:
    return xp.erfinv(to_float(x))


def lgamma(x: Any) -> Tensor:
    return xp.lgamma(to_float(x))


def rsqrt(x: Any) -> Tensor:
    return xp.rsqrt(to_float(x))


def gammainc(x1: Any, x2: Any) -> Tensor:
    return xp.gammainc(*promote(x1, x2, at_least=float))


def cdist(x: Any, y: Any) -> Tensor:
    return xp.cdist(*promote(x, y, at_least=float))


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return xp.logsumexp(to_float(x), axis=axis, keepdims=keepdims)


def logdet(x: Any) -> Tensor:
    """The logarithm of the determinant's absolute value, as on JAX."""
    return xp.linalg.slogdet(to_float(x))[1]


def _on_segments(op: Op) -> Op:
    def call(
        data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False
    ) -> Tensor:
        return op(convert_to_tensor(data), convert_to_tensor(segment_ids), num_segments)

    return call


segment_max = _on_segments(xp.segment_max)
segment_min = _on_segments(xp.segment_min)
segment_prod = _on_segments(xp.segment_prod)
segment_sum = _on_segments(xp.segment_sum)


def top_k(x: Any, k: int, sorted: bool = True, is_stable: bool = True) -> tuple[Tensor, Tensor]:
    """Always sorted and stable."""
    values, positions = xp.top_k(convert_to_tensor(x), k)
    return values, xp.astype(positions, "int32")


def in_top_k(targets: Any, predictions: Any, k: int) -> Tensor:
    """All that tie for the last place are in. A target whose prediction is NaN is out."""
    predictions = convert_to_tensor(predictions)
    own = xp.take_along_axis(predictions, convert_to_tensor(targets, "int32")[..., None], -1)
    return (xp.count_nonzero(predictions > own, axis=-1) < k) & ~xp.isnan(own[..., 0])


def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Tensor:
    return xp.fft.extract_sequences(convert_to_tensor(x), sequence_length, sequence_stride)


def fft(x: Any) -> Complex:
    return xp.fft.fft(_parts(x))


def fft2(x: Any) -> Complex:
    return xp.fft.fft2(_parts(x))


def ifft2(x: Any) -> Complex:
    return xp.fft.ifft2(_parts(x))


def rfft(x: Any, fft_length: int | None = None) -> Complex:
    return xp.fft.rfft(to_float(x), fft_length)


def irfft(x: Any, fft_length: int | None = None) -> Tensor:
    return xp.fft.irfft(_parts(x), fft_length)


def stft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> Complex:
    x = convert_to_tensor(x)
    if name_of(x.dtype) not in ("float32", "float64"):
        raise TypeError(f"stft: the signal must be `float32` or `float64`, not {x.dtype}.")
    weights = _window("stft", window, sequence_length, fft_length)
    return xp.fft.stft(x, fft_length, sequence_stride, weights, center)


def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Tensor:
    weights = _window("istft", window, sequence_length, fft_length)
    return xp.fft.istft(_parts(x), fft_length, sequence_stride, weights, center, length)


def _parts(x: Any) -> Any:
    """Promotes a (real, imaginary) pair. Anything else is left for the engine to refuse."""
    return promote(*x, at_least=float) if isinstance(x, tuple | list) else x


def _window(op: str, window: Any, length: int, fft_length: int) -> Tensor | None:
    """The window's weights. The errors are worded as Keras's tests expect."""
    if fft_length < length:
        raise ValueError(
            f"{op}: `fft_length` must equal or exceed `sequence_length`, "
            f"but {fft_length} < {length}."
        )
    if window is None:
        return None
    if isinstance(window, str):
        if window not in _WINDOWS:
            raise ValueError(
                f"{op}: If a string is passed to `window`, it names 'hann' or 'hamming', "
                f"not {window!r}."
            )
        mean = _WINDOWS[window] if length > 1 else 1.0
        return mean - (1 - mean) * xp.cos(xp.linspace(0, 2 * xp.pi, length, endpoint=False))
    weights = convert_to_tensor(window)
    if weights.shape != (length,):
        raise ValueError(
            f"{op}: The shape of `window` must be equal to ({length},), but is {weights.shape}."
        )
    return weights
