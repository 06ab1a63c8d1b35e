"""Names for the parts of a program, which a profile and the tags of summaries show."""

import contextlib
import threading
from collections.abc import Iterator

import steppe
from steppe._overriding import overriding

__all__ = ["get_current_name_scope", "name_scope"]


class _Scopes(threading.local):
    path = ""


_scopes = _Scopes()


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[str]:
    """A name that ends in a slash is a whole path."""
    path = name if name.endswith("/") or not name else f"{_scopes.path}{name}/"
    with overriding(_scopes, path=path), steppe.name_scope(name.strip("/")):
        yield path


def get_current_name_scope() -> str:
    return _scopes.path.rstrip("/")
