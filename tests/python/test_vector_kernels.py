"""Small items and rare dtypes reach the vector kernels, as the plans of their programs show."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from steppe import nn

RANDOM = np.random.default_rng(0)


def plan_and_result(function, *arrays):
    result = np.asarray(steppe.function(function)(*map(xp.array, arrays)))
    return steppe.config.last_program(), result


@pytest.mark.parametrize("size", [2, 3, 4])
def test_small_matrices_go_side_by_side(size):
    a = (RANDOM.normal(size=(67, size, size)) + 5 * np.eye(size)).astype("float32")
    plan, result = plan_and_result(lambda x: xp.linalg.inv(x @ x), a)
    assert plan.count("side by side") == 2
    np.testing.assert_allclose(result, np.linalg.inv(a @ a), rtol=0, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_convolution_of_16_bits_reads_its_windows_in_place(dtype):
    images = RANDOM.integers(-2, 3, (2, 20, 20, 16)).astype("float32")
    kernel = RANDOM.integers(-1, 2, (3, 3, 16, 24)).astype("float32")
    before = steppe.config.isa()
    # With instructions for pairs of bfloat16, the windows are packed in pairs instead.
    steppe.config.set_isa(before.removesuffix("bf16"))
    try:
        narrow = [xp.array(each).astype(dtype) for each in (images, kernel)]
        result = steppe.function(nn.conv)(*narrow)
        plan = steppe.config.last_program()
    finally:
        steppe.config.set_isa(before)
    assert "in runs" in plan
    np.testing.assert_array_equal(result.astype("float32"), nn.conv(images, kernel))


def test_the_ends_of_a_real_spectrum_are_exactly_real():
    for length in (6, 37, 74, 256, 1009, 2018):
        _, imaginary = xp.fft.rfft(RANDOM.normal(size=(9, length)).astype("float32"))
        ends = np.asarray(imaginary)[:, [0, -1] if length % 2 == 0 else [0]]
        assert not ends.any()


def test_a_nan_stays_in_its_own_signal():
    for length in (16, 37, 1009):
        signals = RANDOM.normal(size=(11, length)).astype("float32")
        signals[4, 3] = np.nan
        back = np.asarray(xp.fft.irfft(xp.fft.rfft(signals), length))
        assert np.isnan(back[4]).all()
        np.testing.assert_allclose(np.delete(back, 4, 0), np.delete(signals, 4, 0), atol=3e-6)
