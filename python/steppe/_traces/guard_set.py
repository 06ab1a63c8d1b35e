"""The guards of a trace. Traces of one function for different shapes share them if they can."""

import weakref
from collections.abc import Callable
from typing import Any

from steppe._traces.changes import Changes
from steppe._traces.guard_builder import GuardBuilder
from steppe._traces.observation import Observation


class GuardSet:
    """A sealed tree of guards, and the traces that are valid while it passes."""

    def __init__(self, seen: Observation, roots: list[Any], changes: Changes) -> None:
        """Builds the guards, and adds the stores and effects that it finds to `changes`."""
        # A trace holds its variables, which must not outlive their model. So the traces are kept
        # here, and are dropped when an object dies that a guard compares by identity.
        self.traces: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        # Whether such an object has died, so that the guards can never pass again.
        self.is_lost = False
        builder = GuardBuilder(seen, roots, changes, _on_death(weakref.ref(self)))
        builder.guards.seal()
        self._guards, self._namespaces = builder.guards, builder.namespaces
        self.array_bytes = builder.array_bytes
        self.guard_count = len(builder.guards)
        self._root_count = len(roots)
        is_plain = not (changes.stores or changes.outputs or changes.effects)
        self._code = seen.code() if is_plain else None

    def check(self, roots: list[Any], holders: list[int]) -> list[Any] | str:
        """The holders with these indices if all guards pass, else the name of a changed value."""
        return self._guards.check(roots + self._namespaces, holders)

    def hold(self, roots: list[Any]) -> bool:
        return len(roots) == self._root_count and not isinstance(self.check(roots, []), str)

    def serve(self, seen: Observation, roots: list[Any]) -> bool:
        """Whether building guards for this other call would only give the same ones again."""
        return self._code == seen.code() and self.hold(roots) and seen.has_changed_nothing()


def _on_death(guard_set: "weakref.ref[GuardSet]") -> Callable[[Any], None]:
    def lose(_: Any) -> None:
        if (alive := guard_set()) is not None:
            alive.is_lost = True
            alive.traces.clear()

    return lose
