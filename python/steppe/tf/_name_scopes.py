"""Names for the parts of a program, which a profile and the tags of summaries show."""

import contextlib
import threading
from collections.abc import Iterator

import steppe

__all__ = ["get_current_name_scope", "name_scope"]


class _Scopes(threading.local):
    path = ""


_scopes = _Scopes()


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[str]:
    """A name that ends in a slash is a whole path."""
    outer = _scopes.path
    _scopes.path = name if name.endswith("/") or not name else f"{outer}{name}/"
    try:
        with steppe.name_scope(name.strip("/")):
            yield _scopes.path
    finally:
        _scopes.path = outer


def get_current_name_scope() -> str:
    return _scopes.path.rstrip("/")
