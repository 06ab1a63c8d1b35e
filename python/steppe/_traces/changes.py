"""Sorts what a call has changed into stores, which a replay can make too, and other effects."""

import enum
import functools
from dataclasses import dataclass
from typing import Any

from steppe import _tree
from steppe._engine import Tensor
from steppe._traces.bytecode import Label
from steppe._traces.observation import Observation
from steppe._traces.values import ABSENT, Category, category_of, tensors_in, traced_tensors_in


@dataclass
class Place:
    """A place that code can assign: an attribute, an item, a global or a free variable."""

    # The index of `owner` among the guards' holders. A replay finds the current owner by it.
    holder: int
    owner: Any
    key: Any
    label: Label
    # Whether the code may read the value that was there before the call.
    is_read: bool


@dataclass
class Effect:
    """Something that only the Python code itself can do again."""

    what: str
    # Whether results depend on the effect, or it leaks the trace's tensors.
    matters: bool


class Guard(enum.Enum):
    """What a place must hold before a call, for the trace to be replayed."""

    NOTHING = enum.auto()
    # The value from after the traced call.
    PRESENT_VALUE = enum.auto()
    # The value from before the traced call.
    OLD_VALUE = enum.auto()
    # Any tensors, nested as the old ones were.
    OLD_OUTLINE = enum.auto()


class Changes:
    """The changes of one observed call. `GuardBuilder` reports each place that it visits."""

    def __init__(self, seen: Observation) -> None:
        self._seen = seen
        self.stores: list[tuple[Place, Any]] = []
        # The tensors that a library has left in attributes for its caller, such as a layer's
        # losses.
        self.outputs: list[tuple[Place, Any]] = []
        self.effects: list[Effect] = []
        # The trace's tensors that the effects have left in Python's state.
        self.escaped: list[Tensor] = []
        # The trace's tensors that `GuardBuilder` came upon, as in a cache or a library's container.
        self.left_behind: list[Tensor] = []
        # Free variables that were assigned, with their old values.
        self.cells: list[tuple[Any, Any]] = []
        self.result: Any = None

    @functools.cached_property
    def _passed_on(self) -> set[int]:
        """The identities of the tensors that the call has returned, or may have stored."""
        return set(map(id, tensors_in([self.result, *self._seen.new_values()])))

    def is_unused_output(self, old: Any) -> bool:
        """Whether `old` is a nest of tensors that this call has not used, returned or stored."""
        leaves, used = _tree.flatten(old)[0], self._seen.watch.has_used
        return bool(leaves) and all(
            category_of(x) is Category.TENSOR and not used(x) and id(x) not in self._passed_on
            for x in leaves
        )

    def replaces_output(self, old: Any, new: Any) -> bool:
        """Whether a replay can repeat this store to an item whose key the code computes."""
        tensors = traced_tensors_in(new)
        return (
            bool(tensors)
            and all(map(self._seen.can_output, tensors))
            and self.is_unused_output(old)
        )

    def judge_unchanged(self, place: Place, value: Any) -> Guard:
        """The guard for a place that holds the same object as before the call.

        The call may still have stored that object again, or have branched around its store.
        """
        if place.is_read:
            return Guard.PRESENT_VALUE
        if place.label in self._seen.uses.updated:
            is_irrelevant = category_of(value) in (Category.ATOM, Category.TENSOR)
        else:
            # A tensor that the code can also get elsewhere may have been stored again.
            seen, tensors = self._seen, list(tensors_in(value, 2))
            sources = (label for x in tensors for label in seen.labels_of(x) if type(label) is str)
            is_irrelevant = bool(tensors) and seen.uses.read.isdisjoint(sources)
        return Guard.NOTHING if is_irrelevant else Guard.PRESENT_VALUE

    def judge_change(self, place: Place, old: Any, new: Any) -> Guard:
        """Records a changed place as a store or an effect, and returns the guard that it needs."""
        seen, label = self._seen, place.label
        uses = seen.uses
        if not all(map(seen.can_output, traced_tensors_in(new))):
            return Guard.NOTHING
        is_user_code = uses.may_store(label) or uses.reflects
        is_build = label in seen.stored_outside and label not in uses.updated
        if is_build or not (is_user_code or label in uses.read):
            return Guard.PRESENT_VALUE
        is_plain = is_user_code and label not in uses.counted and not seen.changed_contents(old)
        if is_plain and (guard := self._as_store(place, old, new)):
            self.stores.append((place, new))
            return guard
        self.note_effect(label, [old, new], place.is_read)
        return Guard.PRESENT_VALUE if place.is_read else Guard.NOTHING

    def _as_store(self, place: Place, old: Any, new: Any) -> Guard | None:
        """The guard under which a replay may simply store `new`, or None if it may not."""
        if not place.is_read:
            return Guard.NOTHING
        is_first = old is None or old is ABSENT
        if is_first and place.label not in self._seen.uses.read and traced_tensors_in(new):
            return Guard.NOTHING  # A library only happens to use that name too.
        if category_of(old) is Category.ATOM and category_of(new) is Category.ATOM:
            return Guard.OLD_VALUE
        if not self.is_unused_output(old):
            return None
        return Guard.OLD_OUTLINE if place.label in self._seen.uses.read else Guard.NOTHING

    def note_effect(self, label: Label, values: list[Any], is_read: bool) -> None:
        escaped = list(filter(self._seen.can_output, traced_tensors_in(values)))
        self.escaped += escaped
        self.effects.append(Effect(f"changes {_shown(label)}", is_read or bool(escaped)))

    def note_leftovers(self) -> None:
        """Counts as an effect any traced tensor that was left in Python's state unaccounted for."""
        known = set(map(id, self.escaped))
        if others := [x for x in self.left_behind if id(x) not in known]:
            self.note_effect(None, others, is_read=True)

    def note_output(self, place: Place, value: Any) -> None:
        """Records the traced tensors in one of the attributes of `origins.outputs`."""
        tensors = traced_tensors_in(value)
        if tensors and all(map(self._seen.can_output, tensors)):
            self.outputs.append((place, value))

    def note_input(self, what: str) -> None:
        """Records that the call consumes something that changes, such as an iterator."""
        self.effects.append(Effect(what, matters=True))


def _shown(label: Any) -> str:
    while type(label) is tuple:
        label = label[0]
    return f"`{label}`" if type(label) is str else "an object"
