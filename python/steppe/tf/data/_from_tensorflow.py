"""Reading a data set that TensorFlow runs."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steppe import _tensorflow, _tree
from steppe._strings import as_bytes
from steppe.tf import _fallback
from steppe.tf.data._elements import Element, Elements, blank

_ABOUT_AN_IMAGE = re.compile(r"(?i)decode_?(image|jpeg|png|bmp|gif)|DecodeAndCrop")
_MOST_NAMED = 3


def elements_of(dataset: Any, files: Sequence[Any]) -> Elements:
    """The elements, without copies. `files` has arrays of strings, which may name its files."""
    with _fallback.own_errors():
        iterator = iter(dataset)

    def read() -> Elements:
        with _fallback.own_errors(lambda error: _damaged_files(error, files)):
            for nest in iterator:
                leaves, structure = _tree.flatten(nest)
                yield structure, [_leaf(x) for x in leaves]

    return read()


def _leaf(x: Any) -> Any:
    return _tensorflow.viewed(x) if _fallback.is_dense(x) else _fallback.from_tensorflow(x)


def example_of(dataset: Any) -> Element:
    """An example made from the specs: reading an element might fill a shuffle's whole buffer."""
    specs, structure = _tree.flatten(_fallback.from_tensorflow(dataset.element_spec))
    return structure, [blank(spec) for spec in specs]


def _damaged_files(error: Any, files: Sequence[Any]) -> str:
    """Names the damaged files, which TensorFlow's errors do not, by reading each alone."""
    tf = _fallback.tensorflow()
    if isinstance(error, tf.errors.DataLossError):
        check = _read_records
    elif _ABOUT_AN_IMAGE.search(error.message):
        check = _read_image
    else:
        return ""
    found: list[str] = []
    for path in _paths(files):
        if len(found) < _MOST_NAMED and not check(tf, path):
            found.append(path)
    return f"Damaged: {', '.join(found)}. " if found else ""


def _paths(files: Sequence[Any]) -> Iterator[str]:
    names = (os.fsdecode(name) for array in files for name in as_bytes(array).flat)
    return filter(os.path.isfile, dict.fromkeys(names))


def _read_image(tf: Any, path: str) -> bool:
    with contextlib.suppress(tf.errors.OpError):
        tf.io.decode_image(tf.io.read_file(path))
        return True
    return False


def _read_records(tf: Any, path: str) -> bool:
    for compression in ("", "GZIP", "ZLIB"):
        with contextlib.suppress(tf.errors.OpError):
            tf.data.TFRecordDataset(path, compression).reduce(np.int64(0), lambda n, _: n + 1)
            return True
    return False
