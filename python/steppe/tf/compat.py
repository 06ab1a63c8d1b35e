"""Text as bytes and back. `tf.compat.v2` is `tf` itself."""

import sys

from steppe.tf._missing import module_getattr

__getattr__ = module_getattr(__name__)

v2 = sys.modules["steppe.tf"]


def as_bytes(bytes_or_text: str | bytes, encoding: str = "utf-8") -> bytes:
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes_or_text


def as_str(bytes_or_text: str | bytes, encoding: str = "utf-8") -> str:
    return bytes_or_text if isinstance(bytes_or_text, str) else bytes_or_text.decode(encoding)


as_text = as_str
