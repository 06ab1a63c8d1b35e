"""What tests/keras does not compare with JAX: float64, edge cases, errors and random warps."""

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_same, sample
from steppe import image, nn

X = sample(2, 6, 5, 3)
KEY = steppe.random.key(0)
CORNERS = np.array([[0.0, 0], [4, 0], [0, 5], [4, 5]])
OPS = {
    "resize": lambda x, p: image.resize(x, (4, 7), "bicubic") * p[0],
    "scale": lambda x, p: image.scale_and_translate(x, (2, 4, 7, 3), 1 + p[:2], p[2:4], (1, 2)),
    "affine": lambda x, p: image.affine_transform(x, p, fill_mode="mirror"),
    "perspective": lambda x, p: image.perspective_transform(x, CORNERS, CORNERS + p.reshape(4, 2)),
    "elastic": lambda x, p: image.elastic_transform(KEY, x, 2 + p[0], 1.5 + p[1]),
    "blur": lambda x, p: image.gaussian_blur(x, (3, 4), 1 + p[:2]),
}
PARAMETERS = sample(8) / 8


@pytest.mark.parametrize("name", OPS)
def test_gradients_of_pixels_and_parameters(name):
    assert_gradients(steppe.function(OPS[name]), X, PARAMETERS)


@pytest.mark.parametrize("name", OPS)
def test_16_bit_images_are_sampled_at_32_bit_positions(name):
    narrow, parameters = xp.array(X, "bfloat16"), xp.array(PARAMETERS, "float32")
    found, expected = (OPS[name](x, parameters) for x in (narrow, narrow.astype("float32")))
    assert xp.max(xp.abs(found - expected)) <= 2**-7 * xp.max(xp.abs(expected))


@pytest.mark.parametrize(
    ("fill_mode", "numpy_mode"),
    [("nearest", "edge"), ("wrap", "wrap"), ("mirror", "reflect"), ("reflect", "symmetric")],
)
@pytest.mark.parametrize("length", [1, 2, 5])
def test_fill_modes_continue_as_padding_does(fill_mode, numpy_mode, length):
    row = np.arange(length, dtype="int64") + 2**60
    found = image.map_coordinates(row, np.arange(-12.0, length + 12)[None], 0, fill_mode)
    assert_same(found, np.pad(row, 12, numpy_mode))


def test_wild_coordinates_stay_within_the_image():
    wild = np.array([[np.nan, np.inf, -np.inf, 1e30, -1e30]], "float32")
    for fill_mode in ("nearest", "wrap", "mirror", "reflect"):
        assert set(image.map_coordinates([1, 2, 3], wild, 0, fill_mode).tolist()) <= {1, 2, 3}
    assert image.map_coordinates([1, 2, 3], wild, 0, fill_value=7).tolist() == [7] * 5


def test_the_last_two_numbers_of_a_transform_divide():
    rows, columns = np.mgrid[:6, :5].astype("float64")
    grid = np.stack([columns, rows], -1)
    found = image.affine_transform(grid, [1, 0, 0, 0, 1, 0, 0.1, 0.2], fill_mode="nearest")
    assert_same(found, grid / (1 + 0.1 * columns + 0.2 * rows)[..., None])


def test_a_homography_takes_end_points_to_their_starts():
    start, end = 100 * sample(2, 3, 4, 2)
    matrix = np.append(image.homography(start, end), np.ones((3, 1)), -1).reshape(3, 3, 3)
    moved = np.append(end, np.ones((3, 4, 1)), -1) @ matrix.swapaxes(1, 2)
    np.testing.assert_allclose(moved[..., :2] / moved[..., 2:], start, rtol=1e-9)


@pytest.mark.parametrize("sigma", [0.0, 1.2, 30.0])
def test_elastic_moves_are_blurred_noise(sigma):
    grid = np.moveaxis(np.mgrid[:12, :10], 0, -1).astype("float64")
    noise = steppe.random.normal(KEY, (1, 2, 12, 10), dtype="float64")
    blurred = image.gaussian_blur(noise, int(6 * sigma) | 1, sigma, "channels_first")
    expected = np.clip(grid + np.moveaxis(0.5 * sigma * blurred.numpy()[0], 0, -1), 0, [11, 9])
    warp = steppe.function(
        lambda s: image.elastic_transform(KEY, grid, 0.5, s, "bilinear", "nearest")
    )
    np.testing.assert_allclose(warp(np.array(sigma)), expected, atol=1e-6)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos3"])
@pytest.mark.parametrize("height", [250, 410])
def test_resizing_by_gathers_agrees_with_resizing_by_a_product(method, antialias, height):
    tall = sample(320, 2, 64)
    found = image.resize(tall, (height, 2), method, antialias).numpy()
    assert "gather" in steppe.config.last_program()
    wide = tall.reshape(320, 128, 1).swapaxes(0, 1)
    expected = found.reshape(height, 128, 1).swapaxes(0, 1)
    assert_same(image.resize(wide, (128, height), method, antialias), expected)
    assert "gather" not in steppe.config.last_program()


def test_colours_survive_the_way_through_hsv():
    rgb = np.concatenate([np.abs(X[0]), np.indices((2, 2, 2)).reshape(3, 1, 8).T[:6]], axis=1)
    assert_same(image.hsv_to_rgb(image.rgb_to_hsv(rgb)), rgb)
    assert np.isfinite(steppe.grad(lambda x: xp.sum(image.rgb_to_hsv(x)))(rgb)).all()


def test_fold_is_the_transpose_of_unfold_where_patches_leave_a_margin():
    x, patches = sample(2, 3, 8, 7, dtype="int32"), sample(2, 12, 9, dtype="int32")
    options = {"kernel_size": 2, "stride": 3, "padding": (1, 1)}
    folded = nn.fold(patches, (8, 7), **options)
    assert folded.dtype == "int32"
    assert xp.sum(folded * x).item() == xp.sum(patches * nn.unfold(x, **options)).item()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: image.resize(X[0, 0], (2, 2)), ValueError, r"resize.*\(5, 3\)"),
        (lambda: image.resize(X, (2, 0)), ValueError, r"resize.*size \(2, 0\)"),
        (lambda: image.resize(X[:, :0], (2, 2)), ValueError, "resize.*no pixels"),
        (lambda: image.affine_transform(X, np.ones((3, 8))), ValueError, r"affine.*\(3, 8\)"),
        (lambda: image.affine_transform(X, PARAMETERS, "bicubic"), ValueError, "affine.*bicubic"),
        (lambda: image.perspective_transform(X, CORNERS, X), ValueError, "perspective.*4, 2"),
        (lambda: image.map_coordinates(X, np.ones((3, 2))), ValueError, r"map_coord.*\(3, 2\)"),
        (lambda: image.gaussian_blur(X, 3, [1, 2, 3]), ValueError, r"blur.*sigma.*\(3,\)"),
        (lambda: image.rgb_to_hsv(X.astype("int8")), TypeError, "rgb_to_hsv.*int8"),
        (lambda: image.rgb_to_grayscale(X[..., :2]), ValueError, "grayscale.*2 channels"),
        (lambda: image.scale_and_translate(X, (3, 6, 5, 3), [1], [0], 1), ValueError, "cannot"),
        (lambda: nn.unfold(X, 6), ValueError, r"unfold.*\(6, 6\).*\(5, 3\)"),
        (lambda: nn.fold(X[0], 4, 2), ValueError, r"fold.*9 patches.*\(6, 5, 3\)"),
        (lambda: nn.space_to_depth(X, 2), ValueError, r"space_to_depth.*\(6, 5\)"),
        (lambda: nn.depth_to_space(X, 2), ValueError, "depth_to_space: 3 channels"),
        (lambda: nn.psnr(X, X[0], 1), ValueError, "psnr.*differ"),
    ],
)
def test_errors_name_the_op_and_the_cause(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
