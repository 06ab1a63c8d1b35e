"""Copies of Python objects' contents, to tell later what has changed and to take that back."""

import collections
import contextlib
import pickle
import random
from collections.abc import Callable
from operator import is_
from typing import Any

from steppe._engine import traces
from steppe._traces.values import ABSENT, Category, attributes_of, category_of, in_slot, slots_of

_LARGEST_RESTORED_ARRAY = 1 << 20


class Attributes:
    """A snapshot of the attributes of an object, a class or a module, or of a dict of globals."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.before = self.now()

    def now(self) -> dict[str, Any]:
        owner = self.owner
        category = category_of(owner)
        if category in (Category.DICT, Category.CLASS):
            return dict(owner if category is Category.DICT else vars(owner))
        if category is Category.VARIABLE:
            return {"trainable": owner.trainable}
        slots = {name: in_slot(owner, name) for name in slots_of(type(owner))}
        return slots | (attributes_of(owner) or {})

    def changes(self) -> dict[Any, Any]:
        """The old values of the attributes that have changed."""
        return _differences(self.before, self.now())


class Items:
    """A snapshot of a container's items."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.before = self.now()

    def now(self) -> Any:
        return dict(dict.items(self.owner)) if isinstance(self.owner, dict) else list(self.owner)

    def changes(self) -> dict[Any, Any]:
        """The old values, by key or position."""
        before, now = self.before, self.now()
        if type(now) is dict:
            return _differences(before, now)
        if len(now) == len(before) and all(map(is_, now, before)):
            return {}
        return _differences(dict(enumerate(before)), dict(enumerate(now)))

    def restore(self) -> None:
        owner = self.owner
        if isinstance(owner, list):
            list.__setitem__(owner, slice(None), self.before)
        elif isinstance(owner, dict):
            for key, old in self.changes().items():
                put(owner, key, old)
        elif isinstance(owner, set | collections.deque):
            owner.clear()
            (owner.update if isinstance(owner, set) else owner.extend)(self.before)


class Elements:
    """A snapshot of an array's elements. A large array is only hashed, and cannot be restored."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self._digest = traces.digest(owner)
        is_small = owner.flags.writeable and owner.nbytes <= _LARGEST_RESTORED_ARRAY
        self._copy = owner.copy() if is_small else None

    def changes(self) -> bool:
        return traces.digest(self.owner) != self._digest

    def restore(self) -> None:
        if self._copy is not None:
            self.owner[...] = self._copy


class GeneratorState:
    """A snapshot of one of Python's or NumPy's random generators."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self._get: Callable[[], Any]
        self._set: Callable[[Any], None]
        if isinstance(owner, random.Random):
            self._get, self._set = owner.getstate, owner.setstate
        elif hasattr(owner, "get_state"):
            self._get, self._set = lambda: owner.get_state(legacy=False), owner.set_state
        else:
            self._get = lambda: owner.bit_generator.state
            self._set = lambda state: setattr(owner.bit_generator, "state", state)
        self._before = self._now()

    def _now(self) -> bytes | None:
        with contextlib.suppress(NotImplementedError):  # The system's generator has no state.
            return pickle.dumps(self._get())
        return None

    def changes(self) -> bool:
        return self._now() != self._before

    def restore(self) -> None:
        if self._before is not None:
            self._set(pickle.loads(self._before))


class Position:
    """A snapshot of an `itertools.count`, taken from its repr. It cannot be restored."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self._before = repr(owner)

    def changes(self) -> bool:
        return repr(self.owner) != self._before

    def restore(self) -> None:
        pass


Contents = Items | Elements | GeneratorState | Position


def put(owner: Any, key: Any, value: Any) -> None:
    """Sets an item or an attribute, or deletes it for ABSENT, bypassing the owner's own hooks."""
    base: Any
    if isinstance(owner, list):
        list.__setitem__(owner, key, value)
    elif isinstance(owner, dict):
        base = collections.OrderedDict if isinstance(owner, collections.OrderedDict) else dict
        base.pop(owner, key, None) if value is ABSENT else base.__setitem__(owner, key, value)
    elif not isinstance(owner, type) and key in (attributes_of(owner) or ()):
        put(attributes_of(owner), key, value)
    else:
        base = type if isinstance(owner, type) else object
        base.__delattr__(owner, key) if value is ABSENT else base.__setattr__(owner, key, value)


def _differences(old: dict[Any, Any], new: dict[Any, Any]) -> dict[Any, Any]:
    if list(old) == list(new) and all(map(is_, old.values(), new.values())):
        return {}
    return {
        key: old.get(key, ABSENT)
        for key in old.keys() | new.keys()
        if old.get(key, ABSENT) is not new.get(key, ABSENT)
    }
