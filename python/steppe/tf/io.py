"""Reading local files and images. Records, CSV and all else are TensorFlow's."""

import glob
import os
from typing import Any

from steppe.tf._effects import refuse_in_trace
from steppe.tf._files import contents_of, local_paths
from steppe.tf._image_files import decode_bmp as decode_bmp
from steppe.tf._image_files import decode_image as decode_image
from steppe.tf._image_files import decode_jpeg as decode_jpeg
from steppe.tf._image_files import decode_png as decode_png
from steppe.tf._missing import module_getattr, namespace
from steppe.tf._op import op
from steppe.tf._tensor import TfStrings

__getattr__ = module_getattr(__name__)


def _path(name: Any) -> str:
    paths = local_paths(name)
    if len(paths) != 1:
        raise ValueError(f"Expected the name of one file, but got {len(paths)}.")
    return paths[0]


@op
def read_file(filename: Any) -> TfStrings:
    refuse_in_trace("read_file")
    return TfStrings(contents_of(_path(filename)))


def _glob(pattern: Any) -> list[str]:
    found = (glob.glob(each, include_hidden=True) for each in local_paths(pattern))
    return [path for paths in found for path in sorted(paths)]


gfile = namespace(
    f"{__name__}.gfile",
    exists=op(lambda path: os.path.exists(_path(path))),
    glob=op(_glob),
    isdir=op(lambda path: os.path.isdir(_path(path))),
    listdir=op(lambda path: os.listdir(_path(path))),
    makedirs=op(lambda path: os.makedirs(_path(path), exist_ok=True)),
)
