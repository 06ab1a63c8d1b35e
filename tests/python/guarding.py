"""What the tests of a trace's guards share."""

import steppe.numpy as xp
from checks import Counted

ONE = xp.ones(())


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def attribute_of(owner, name="rate"):
    return lambda value: setattr(owner, name, value)


def item_of(container, key):
    return lambda value: container.__setitem__(key, value)


def check_guarded(get, put, traces=2):
    """A function that reads `get()` follows each `put(value)`, and is traced so many times."""
    f = Counted(lambda x: x * get())
    for value in (2.0, 2.0, 3.0, 2.0, 3.0, 3.0):
        put(value)
        assert (f(ONE).item(), f(ONE).item()) == (value, value)
    assert f.traces == traces
