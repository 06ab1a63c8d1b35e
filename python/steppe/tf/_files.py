"""Reading local files."""

import codecs
import gzip
import os
import zlib
from collections.abc import Iterator
from typing import Any

from steppe._strings import as_bytes
from steppe.tf._op import ForTensorFlow

_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Contents(bytes):
    """A file's bytes with its path, so that errors can name the file."""

    path: str


def local_paths(names: Any) -> list[str]:
    """The names as strings. Other file systems, such as `gs://`, are left to TensorFlow."""
    several = names if isinstance(names, list | tuple) else [names]
    given = [os.fspath(x) if isinstance(x, os.PathLike) else x for x in several]
    paths = [os.fsdecode(item) for name in given for item in as_bytes(name).flat]
    if any("://" in path for path in paths):
        raise ForTensorFlow
    return paths


def contents_of(path: str) -> Contents:
    with open(path, "rb") as file:
        contents = Contents(file.read())
    contents.path = path
    return contents


def lines_of(path: str, is_compressed: bool) -> Iterator[bytes]:
    """A file's lines, without line ends or a byte-order mark. UTF-16 and UTF-32 become UTF-8."""
    opener = gzip.open if is_compressed else open
    try:
        with opener(path, "rb") as file:
            start = file.read(4)
        wide = next((name for mark, name in _WIDE_MARKS.items() if start.startswith(mark)), None)
        errors = "strict" if wide else "surrogateescape"
        with opener(path, "rt", encoding=wide or "utf-8-sig", errors=errors) as text:
            for line in text:
                yield str(line).removesuffix("\n").encode(errors="surrogateescape")
    except (gzip.BadGzipFile, EOFError, UnicodeError, zlib.error) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
