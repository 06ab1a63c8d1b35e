"""Spectrograms, as a model's layers and losses compute them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import tensor
from steppe.tf._missing import module_getattr
from steppe.tf._op import name_ops, op
from steppe.tf._spectrum import Spectrum
from steppe.tf.dtypes import as_dtype, float32

__getattr__ = module_getattr(__name__)


@op
def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: int = -1,
) -> Tensor:
    x, length, step = xp.moveaxis(tensor(signal), axis, -1), int(frame_length), int(frame_step)
    if pad_end:
        lacking = max((-(-x.shape[-1] // step) - 1) * step + length - x.shape[-1], 0)
        x = xp.concatenate([x, xp.full((*x.shape[:-1], lacking), pad_value, x.dtype)], -1)
    if x.shape[-1] < length:
        frames = xp.zeros((*x.shape[:-1], 0, length), x.dtype)
    else:
        frames = xp.fft.extract_sequences(x, length, step)
    return xp.moveaxis(frames, (-2, -1), (axis % x.ndim, axis % x.ndim + 1))


def _window(symmetric: Callable[[int], Any]) -> Callable[..., Tensor]:
    def window(window_length: Any, periodic: bool = True, dtype: Any = float32) -> Tensor:
        """As in TensorFlow, a window of odd length is never periodic."""
        count = int(window_length)
        period = count if periodic and count % 2 == 0 else count - 1
        return xp.asarray(symmetric(period + 1)[:count], as_dtype(dtype))

    return op(window)


hann_window, hamming_window = _window(np.hanning), _window(np.hamming)


@op
def rfft(input_tensor: Any, fft_length: Any = None) -> Spectrum:
    length = None if fft_length is None else int(fft_length[0])
    return Spectrum(*xp.fft.rfft(tensor(input_tensor), length))


@op
def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
) -> Spectrum:
    frames = frame(tensor(signals), frame_length, frame_step, pad_end)
    if window_fn is not None:
        frames = frames * window_fn(frame_length, dtype=as_dtype(frames.dtype))
    length = 1 << (int(frame_length) - 1).bit_length() if fft_length is None else fft_length
    return rfft(frames, [length])


@op
def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: float = 125.0,
    upper_edge_hertz: float = 3800.0,
    dtype: Any = float32,
) -> Tensor:
    highest = float(sample_rate) / 2
    if int(num_mel_bins) < 1 or not 0 <= lower_edge_hertz < upper_edge_hertz <= highest:
        raise ValueError(
            "linear_to_mel_weight_matrix: needs a bin or more, and rising edges between 0 and "
            f"half the sample rate, not {lower_edge_hertz} and {upper_edge_hertz} Hz"
        )
    bins = _mels(np.linspace(0, highest, int(num_spectrogram_bins)))[:, None]
    edges = np.linspace(_mels(lower_edge_hertz), _mels(upper_edge_hertz), int(num_mel_bins) + 2)
    triangles = 1 - np.abs(bins - edges[1:-1]) / (edges[1] - edges[0])
    return xp.asarray(triangles.clip(0), as_dtype(dtype))


def _mels(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


@op
def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any) -> Tensor:
    x = tensor(log_mel_spectrograms)
    places = np.arange(count := int(x.shape[-1]))
    cosines = np.cos(np.pi * np.outer(places + 0.5, places) / count)
    return xp.matmul(x, xp.asarray(cosines * math.sqrt(2 / count), x.dtype))


name_ops(globals())
