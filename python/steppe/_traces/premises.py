"""The guards of a trace, which the traces for other shapes share if they can."""

import weakref
from collections.abc import Callable
from typing import Any

from steppe._traces.changes import Changes
from steppe._traces.observation import Observation
from steppe._traces.survey import Survey


class Premises:
    def __init__(self, seen: Observation, roots: list[Any], changes: Changes) -> None:
        """Adds to `changes` those that it finds."""
        # A trace holds its variables, which must not outlive their model. So the traces are kept
        # here, and go when an object dies that they rest on.
        self.traces: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.is_lost = False
        survey = Survey(seen, roots, changes, _on_death(weakref.ref(self)))
        survey.guards.seal()
        self._guards, self._namespaces = survey.guards, survey.namespaces
        self.array_bytes = survey.array_bytes
        self.guard_count = len(survey.guards)
        self._root_count = len(roots)
        is_plain = not (changes.stores or changes.outputs or changes.effects)
        self._code = seen.code() if is_plain else None

    def check(self, roots: list[Any], holders: list[int]) -> list[Any] | str:
        """The objects with those numbers, or the name of a value that has changed."""
        return self._guards.check(roots + self._namespaces, holders)

    def hold(self, roots: list[Any]) -> bool:
        return len(roots) == self._root_count and not isinstance(self.check(roots, []), str)

    def serve(self, seen: Observation, roots: list[Any]) -> bool:
        """Whether a survey of that call would only find these guards again."""
        return self._code == seen.code() and self.hold(roots) and seen.has_changed_nothing()


def _on_death(premises: "weakref.ref[Premises]") -> Callable[[Any], None]:
    def lose(_: Any) -> None:
        if (alive := premises()) is not None:
            alive.is_lost = True
            alive.traces.clear()

    return lose
