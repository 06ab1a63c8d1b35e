"""Image ops, patches and CTC, with the gradient for every float operand."""

from functools import partial

import numpy as np
from keras import ops
from keras.ops import image

from .common import integers, normal, results_and_gradients, to_numpy, traced, uniform

IMAGES = uniform(2, 9, 7, 3)
FIRST = {"data_format": "channels_first"}
FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
LOGITS, FRAMES = 2 * normal(3, 8, 5), np.array([8, 5, 1], "int32")


def resize(x):
    return [
        image.resize(x, (4, 12), "nearest"),
        image.resize(x, (13, 3)),
        image.resize(x[0], (2, 5), antialias=True),
        image.resize(x, (5, 11), "bicubic", crop_to_aspect_ratio=True),
        image.resize(x, (6, 12), "lanczos3", pad_to_aspect_ratio=True, fill_value=0.5),
        image.resize(x, (3, 8), "lanczos5", antialias=True, **FIRST),
    ]


def scale_and_translate(x, scale, shift):
    return [
        image.scale_and_translate(x, (2, 6, 10, 3), scale, shift, (1, 2), "cubic"),
        image.scale_and_translate(x, (2, 8, 7, 4), scale, shift, (3, 1), "linear", False),
    ]


def map_coordinates(x, at):
    return [image.map_coordinates(x, at, 1, mode, 0.3) for mode in FILL_MODES] + [
        image.map_coordinates(x, at, 0, "reflect")
    ]


def warps(x, six, start, end):
    transform = ops.pad(six, [(0, 0), (0, 2)])
    return [
        image.affine_transform(x, transform, fill_value=0.5),
        image.affine_transform(x[0], transform[0], "nearest", "wrap", **FIRST),
        image.perspective_transform(x, start, end),
    ]


def filters_and_colours(x, sigma):
    return [
        image.gaussian_blur(x, (3, 6), sigma, "channels_last"),
        image.sobel_edges(x, **FIRST),
        image.rgb_to_grayscale(x),
        image.rgb_to_hsv(x),
        image.hsv_to_rgb(x),
    ]


def patches(x):
    options = {"kernel_size": (3, 2), "dilation": (1, 2), "padding": (1, 0), "stride": (2, 1)}
    blocks = ops.reshape(x[:, :8, :4], (2, 4, 2, 12))
    return [
        ops.fold(ops.square(ops.unfold(x, **options)), (7, 3), **options),
        ops.unfold(x, 2),
        image.extract_patches(x, 3, 2),
        ops.psnr(x[0], x[1], 2.0),
        *(
            move(blocks, 2, layout)
            for move in (ops.space_to_depth, ops.depth_to_space)
            for layout in ("channels_last", "channels_first")
        ),
    ]


def ctc_loss(logits):
    labels = np.array([[1, 1, 3, 0], [0, 3, 0, 0], [3, 0, 0, 0]], "int32")
    return ops.ctc_loss(labels, logits, np.array([4, 2, 0], "int32"), FRAMES, mask_index=2)


def without_gradients(logits, pixels):
    return [
        ops.ctc_decode(logits, FRAMES),
        ops.ctc_decode(logits, FRAMES, "beam_search", beam_width=6, top_paths=3, mask_index=4),
        image.resize(pixels, (5, 4), "bicubic"),
        image.map_coordinates(pixels[0], 5 * uniform(3, 20), 1),
    ]


def case(function, *inputs):
    return partial(results_and_gradients, function, inputs)


CORNERS = np.array([[0, 0], [6, 0], [0, 8], [6, 8]], "float32")
CASES = {
    "resize": case(resize, IMAGES),
    "scale_and_translate": case(scale_and_translate, IMAGES, np.float32([0.7, 1.3]), normal(2)),
    "map_coordinates": case(map_coordinates, IMAGES[0, :, :, 0], 12 * normal(2, 5, 6)),
    "warps": case(warps, IMAGES, normal(2, 6), *(CORNERS + normal(2, 2, 4, 2) / 2)),
    "filters_and_colours": case(filters_and_colours, IMAGES, np.float32([0.8, 1.7])),
    "patches": case(patches, IMAGES),
    "ctc_loss": case(ctc_loss, LOGITS),
    "decoding_and_integers": lambda: to_numpy(
        traced(without_gradients)(LOGITS, integers(256, 2, 9, 7, 3).astype("uint8"))
    ),
}
