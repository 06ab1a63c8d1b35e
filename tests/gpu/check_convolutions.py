"""Convolutions and their gradients, against the CPU's in float64.

The values are small whole numbers, so that every sum is exact in any order.
"""

import numpy as np
import pytest
from on_gpu import counting

import steppe
import steppe.numpy as xp
from steppe import nn

rng = np.random.default_rng(0)


def whole(shape):
    return rng.integers(-2, 3, shape).astype("float32")


def with_gradients(convolve, dtype, x, kernel, cotangent):
    """The kernel is kept in float32 and cast, as under mixed precision."""
    x, kernel = xp.astype(xp.array(x), dtype), xp.array(kernel)
    with steppe.GradientTape() as tape:
        tape.watch([x, kernel])
        y = convolve(x, xp.astype(kernel, dtype))
        loss = xp.sum(y * xp.astype(xp.array(cotangent(y.shape)), dtype))
    return [y, *tape.gradient(loss, [x, kernel])]


def check(convolve, x_shape, kernel_shape, dtype):
    """Gives the program's text."""
    x, kernel = whole(x_shape), whole(kernel_shape)
    terms = whole(100_000)

    def cotangent(shape):
        return np.resize(terms, shape)

    with steppe.device("cpu"):
        expected = [
            np.asarray(v) for v in with_gradients(convolve, "float64", x, kernel, cotangent)
        ]
    found = steppe.function(lambda a, b: with_gradients(convolve, dtype, a, b, cotangent))(
        x, kernel
    )
    program = steppe.config.last_program()
    for value, exact in zip(found, expected, strict=True):
        value = np.asarray(value)
        np.testing.assert_array_equal(value, exact.astype(value.dtype))
    return program


def form(op, x, kernel, **options):
    return lambda a, b: op(a, b, **options), x, kernel


FORMS = {
    "same": form(nn.conv, (2, 7, 6, 8), (3, 3, 8, 16), padding="same"),
    "strided": form(nn.conv, (2, 8, 7, 8), (3, 3, 8, 8), strides=2, padding="same"),
    "skipping": form(nn.conv, (2, 7, 8, 8), (1, 2, 8, 8), strides=(2, 3)),
    "stem": form(nn.conv, (2, 12, 12, 3), (7, 7, 3, 5), strides=(2, 4), padding="same"),
    "one_channel": form(nn.conv, (3, 9, 9, 1), (3, 3, 1, 8)),
    "one_filter": form(nn.conv, (3, 9, 4), (3, 4, 1), padding="same"),
    "causal": form(nn.conv, (1, 600, 8), (3, 8, 8), dilation_rate=4, padding="causal"),
    "volume": form(nn.conv, (1, 4, 5, 4, 8), (3, 2, 3, 8, 8), strides=(1, 2, 1), padding="same"),
    "groups": form(nn.conv, (2, 5, 5, 16), (3, 3, 8, 16), padding="same"),
    "channels_first": form(nn.conv, (2, 8, 6, 5), (3, 3, 8, 8), data_format="channels_first"),
    "depthwise": form(nn.depthwise_conv, (2, 20, 21, 5), (3, 3, 5, 1), strides=2, padding="same"),
    "multiplier": form(nn.depthwise_conv, (2, 70, 3), (5, 3, 2), padding="same"),
    "transposed": form(nn.conv_transpose, (2, 4, 3, 8), (2, 2, 8, 8), strides=2),
    "cropped": form(nn.conv_transpose, (2, 4, 3, 8), (5, 3, 4, 8), strides=3, padding="same"),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_and_its_gradients_store_no_windows(name, dtype):
    program = check(*FORMS[name], dtype)
    assert program.count("convolution") >= 3
    assert "add_windows" not in program


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_several_large_tiles(dtype, gpu):
    program = check(*form(nn.conv, (1, 10, 14, 72), (2, 1, 72, 136), padding="same"), dtype)
    if gpu.startswith("cuda") and dtype == "float16":
        assert program.count("on tensor cores") == 3


def test_tf32_takes_tensor_cores_only_when_it_is_allowed(gpu):
    large = form(nn.conv, (1, 10, 14, 72), (2, 1, 72, 136), padding="same")
    assert "tensor cores" not in check(*FORMS["strided"], "float32")
    steppe.config.allow_tf32 = True
    try:
        programs = [check(*case, "float32") for case in (large, FORMS["strided"], FORMS["stem"])]
    finally:
        steppe.config.allow_tf32 = False
    for program in programs:
        assert (program.count("on tensor cores") >= 3) == gpu.startswith("cuda")


def test_strides_with_dilation():
    check(*form(nn.conv, (2, 11, 4), (3, 4, 5), strides=2, dilation_rate=3), "float32")


def test_padding_and_cropping_cost_no_kernel():
    def convolve(x, kernel):
        joined = xp.concatenate([x[..., :3] * 2, -x[..., 3:]], -1)
        return nn.conv(xp.pad(joined, [(0, 0), (1, 2), (0, 0)]), kernel, padding="same")

    program = check(convolve, (2, 9, 8), (3, 8, 8), "float32")
    assert "(2, 12, 8) ->" not in program
    assert "(2, 14, 8)" not in program
    x, kernel = xp.array(whole((2, 9, 9, 4))), xp.array(whole((3, 3, 4, 4)))
    with counting() as counts:
        np.asarray(nn.conv(x, kernel, padding="same"))
    assert counts.launches == 1


def test_a_kernel_s_gradient_is_not_rounded():
    x, kernel = np.ones((1, 259, 8), "float32"), xp.array(whole((3, 8, 8)))
    found = with_gradients(nn.conv, "bfloat16", x, kernel, lambda shape: np.ones(shape, "float32"))
    np.testing.assert_array_equal(found[2], 257)


def test_a_nan_stays_in_its_windows():
    def cotangent(shape):
        return np.where(np.arange(shape[1])[:, None] == 2, np.nan, np.ones(shape, "float32"))

    convolve, x, kernel = form(nn.conv, whole((1, 11, 4)), whole((3, 4, 4)), strides=2)
    found = with_gradients(convolve, "float32", x, kernel, cotangent)
    assert np.flatnonzero(np.isnan(found[1])[0, :, 0]).tolist() == [4, 5, 6]


def test_second_derivatives_are_convolutions_too():
    def slope(x, kernel):
        return steppe.grad(lambda a: xp.sum(nn.conv(a, kernel, strides=2, padding="same") ** 2))(x)

    program = check(slope, (2, 7, 3), (3, 3, 4), "float32")
    assert "add_windows" not in program
