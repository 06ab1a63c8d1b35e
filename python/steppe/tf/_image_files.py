"""Decoding images with Pillow.

If TensorFlow is installed, it decodes the images whose pixels depend on the decoder, such as JPEGs.
"""

import importlib.util
import io
from typing import Any

import numpy as np

from steppe import Tensor, _tensorflow
from steppe.tf._conversion import tensor
from steppe.tf._image_colors import convert_image_dtype
from steppe.tf._op import ForTensorFlow, op
from steppe.tf._probing import probe
from steppe.tf._tensor import TfStrings
from steppe.tf.dtypes import as_dtype, uint8, uint16

__all__ = "decode_bmp decode_image decode_jpeg decode_png".split()

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_HAS_PILLOW = importlib.util.find_spec("PIL") is not None
# The offset of the bit depth in a PNG file.
_PNG_DEPTH = 24


def _decoded(contents: Any, channels: int | None, has_frames: bool = False) -> Tensor:
    if not _HAS_PILLOW:
        if _tensorflow.is_installed():
            raise ForTensorFlow
        raise ImportError("Decoding images needs Pillow or TensorFlow: pip install pillow")
    from PIL import Image, ImageSequence

    data = TfStrings(contents).numpy()
    if not isinstance(data, bytes) or (channels and channels not in _MODES):
        raise ValueError("Decoding takes the contents of one file, and from 0 to 4 channels.")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        is_animated = image.format in ("GIF", "WEBP")
        mode = _MODES[channels or (3 if image.format == "GIF" else _channels_of(image))]
        is_exact = image.format == "PNG" and (data[_PNG_DEPTH] == 8 or image.mode == "P")
        drops_colour = mode[0] == "L" and image.mode not in ("1", "L")
        if (drops_colour or not is_exact) and _tensorflow.is_installed():
            raise ForTensorFlow
        frames = ImageSequence.Iterator(image) if is_animated and has_frames else None
        pixels = np.stack([_pixels(x, mode) for x in frames]) if frames else _pixels(image, mode)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        name = getattr(data, "path", "The data")
        reason = (
            "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        )
        raise ValueError(f"{name} cannot be decoded as an image: {reason}") from None
    return tensor(np.tile(pixels, (2, 2, 1)) if probe.is_stretched else pixels)


def _channels_of(image: Any) -> int:
    is_grey = image.mode in ("1", "L", "LA") or image.mode.startswith("I")
    return (1 if is_grey else 3) + bool(image.has_transparency_data)


def _pixels(image: Any, mode: str) -> Any:
    if image.mode.startswith("I"):  # Pillow would clip its 16 bits.
        image = image.convert("I").point(lambda value: value * (1 / 256))
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


@op
def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    if as_dtype(dtype) == uint16:
        raise ForTensorFlow
    return convert_image_dtype(_decoded(contents, channels, expand_animations), dtype)


@op
def decode_png(contents: Any, channels: int = 0, dtype: Any = uint8) -> Tensor:
    if as_dtype(dtype) != uint8:
        raise ForTensorFlow
    return _decoded(contents, channels)


@op
def decode_jpeg(contents: Any, channels: int = 0, ratio: int = 1, **options: Any) -> Tensor:
    if ratio != 1 or options.keys() - {"dct_method", "fancy_upscaling"}:
        raise ForTensorFlow
    return _decoded(contents, channels)


@op
def decode_bmp(contents: Any, channels: int = 0) -> Tensor:
    return _decoded(contents, channels)
