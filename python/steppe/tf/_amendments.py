"""The changes that importing steppe.tf makes to tensors and to Keras, for the whole process.

Keras's layers give plain tensors, and `load_model` plain models, so subclasses would not do.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

_ABSENT = object()
_switches: list[Callable[[bool], None]] = []


def add_switch(switch: Callable[[bool], None]) -> None:
    """Makes a change that `switch(False)` takes back."""
    _switches.append(switch)
    switch(True)


def amend(owner: Any, name: str, value: Any) -> None:
    original = vars(owner).get(name, _ABSENT)

    def switch(on: bool) -> None:
        if on or original is not _ABSENT:
            setattr(owner, name, value if on else original)
        elif name in vars(owner):
            delattr(owner, name)

    add_switch(switch)


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Has `wrapper(original, *args, **kwargs)` take the calls of a function or a method."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def amended(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    # Keras reads constructors with `getfullargspec`, which does not look through wrappers.
    vars(amended)["__signature__"] = inspect.signature(original)
    amend(owner, name, amended)


def set_enabled(on: bool) -> None:
    """Lets one process test steppe both with the changes and without."""
    for switch in _switches if on else reversed(_switches):
        switch(on)
