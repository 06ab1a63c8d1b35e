import numpy as np
import pytest
import scipy.signal

import steppe.numpy as xp
from checks import assert_gradients, sample


def close(actual, expected, tolerance=1e-12):
    actual = actual[0].numpy() + 1j * actual[1].numpy() if isinstance(actual, tuple) else actual
    assert actual.shape == expected.shape
    scale = np.abs(expected).max(initial=1)
    np.testing.assert_allclose(np.asarray(actual), expected, 0, tolerance * scale)


@pytest.mark.parametrize("length", [1, 2, 7, 12, 29, 58, 360, 1024, 10007])
def test_transforms_of_any_length(length):
    pair = sample(3, length), sample(3, length, seed=1)
    z = pair[0] + 1j * pair[1]
    close(xp.fft.fft(pair), np.fft.fft(z))
    close(xp.fft.ifft(pair), np.fft.ifft(z))
    close(xp.fft.fft2(pair), np.fft.fft2(z))
    close(xp.fft.ifft2(pair), np.fft.ifft2(z))
    close(xp.fft.rfft(pair[0]), np.fft.rfft(pair[0]))
    close(xp.fft.irfft(xp.fft.rfft(pair[0]), length), pair[0])


@pytest.mark.parametrize("n", [None, 1, 4, 5, 16])
def test_lengths_and_axes(n):
    pair = sample(6, 3), sample(6, 3, seed=1)
    z = pair[0] + 1j * pair[1]
    close(xp.fft.fft(pair, n, 0), np.fft.fft(z, n, 0))
    close(xp.fft.ifft(pair, n, 0), np.fft.ifft(z, n, 0))
    close(xp.fft.rfft(pair[0], n, 0), np.fft.rfft(pair[0], n, 0))
    close(xp.fft.irfft(pair, n, 0), np.fft.irfft(z, n, 0))
    assert_gradients(lambda a, b: xp.fft.irfft((a, b), n, 0), *pair)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("float32", 2e-7)])
def test_the_dtype_stays(dtype, tolerance):
    x = sample(2, 50, dtype=dtype)
    spectrum = xp.fft.rfft(x)
    assert spectrum[0].dtype == spectrum[1].dtype == xp.fft.irfft(spectrum).dtype == dtype
    close(spectrum, np.fft.rfft(x.astype(float)), tolerance)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 15, 46, 64])
def test_the_first_and_middle_frequencies_of_a_real_signal_are_real(length):
    ends = [0, length // 2] if length % 2 == 0 else [0]
    assert not np.asarray(xp.fft.rfft(np.full(length, np.nan))[1])[ends].any()
    x = sample(length)
    real, imaginary = (np.array(part) for part in xp.fft.rfft(x))
    imaginary[ends] = np.nan
    close(xp.fft.irfft((real, imaginary), length), x)


def test_short_time_transforms():
    x, window = sample(2, 64), scipy.signal.get_window("hann", 12)
    frames = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), (8, 8)], "reflect"), 16, -1
    )
    spectra = xp.fft.stft(x, 16, 4, window)
    close(spectra, np.fft.rfft(frames[:, ::4] * np.pad(window, 2)))
    back = xp.fft.istft(spectra, 16, 4, window)
    close(back[:, 4:-4], x[:, 4:-4])
    assert back.shape == x.shape
    assert xp.fft.istft(spectra, 16, 4, window, samples=99).shape == (2, 99)
    assert xp.fft.extract_sequences(x, 65, 1).shape == (2, 0, 65)
    assert_gradients(lambda x, w: xp.fft.istft(xp.fft.stft(x, 16, 4, w), 16, 4, w), x, window)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (xp.fft.fft, "fft: needs a pair of real and imaginary parts"),
        (lambda x: xp.fft.ifft((x, x[0])), r"ifft: .* shapes \(2, 3\) and \(3,\)"),
        (lambda x: xp.fft.fft2((x[0], x[0])), "fft2: axis -2 is out of range"),
        (lambda x: xp.fft.rfft(x, 0), "rfft: the length must be positive"),
        (lambda x: xp.fft.stft(x, 2, 0), "stft: the stride must be positive"),
        (lambda x: xp.fft.stft(x, 2, 1, x[0]), r"stft: a window of shape \(3,\) does not fit"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(xp.ones((2, 3)))
