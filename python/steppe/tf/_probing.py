"""Probing: running a pipeline's functions on an example, to learn their shapes and their needs."""

import threading

from steppe._overriding import overriding


class _Thread(threading.local):
    is_on = False
    # A second, stretched example changes each length that may vary, to show which results follow.
    is_stretched = False
    # Whether the user has asked, by reading `element_spec`. If not, probing must have no effects.
    is_wanted = False


probe = _Thread()


class Unwanted(Exception):
    """The example would run Python code that TensorFlow runs only for real elements."""


def probing(*, is_stretched: bool, is_wanted: bool) -> overriding:
    return overriding(probe, is_on=True, is_stretched=is_stretched, is_wanted=is_wanted)


def refuse_if_unwanted() -> None:
    if probe.is_on and not probe.is_wanted:
        raise Unwanted
