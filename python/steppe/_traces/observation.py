"""Runs a function and observes what its Python code does.

As each of the user's functions starts, a snapshot is taken of all that it can reach through the
names in its bytecode. Comparing the snapshots afterwards shows what the call has changed.
"""

import gc
import itertools
import logging
import operator
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

from steppe import _engine
from steppe._engine import Tensor, traces
from steppe._traces import origins, probes
from steppe._traces.bytecode import FIELD_WITH_ATTRIBUTE, Label, Uses, uses_of
from steppe._traces.numbers import Number
from steppe._traces.snapshots import (
    Attributes,
    Contents,
    Elements,
    GeneratorState,
    Items,
    Position,
    put,
)
from steppe._traces.values import ABSENT, ATOM_TYPES, Category, category_of, wrapped_names

# Values that are yet to be snapshotted, each with the label that led to it.
Found = list[tuple[Label, Any]]

# A longer container is taken to hold data: it is guarded, but its items get no snapshots.
_MOST_ITEMS_SEARCHED = 10_000
_SNAPSHOTS: dict[Category, type[Contents]] = {
    Category.DICT: Items,
    Category.SEQUENCE: Items,
    Category.COLLECTION: Items,
    Category.ARRAY: Elements,
    Category.GENERATOR: GeneratorState,
}
_WITH_ATTRIBUTES = (
    Category.OBJECT,
    Category.MODULE,
    Category.CLASS,
    Category.FUNCTION,
    Category.VARIABLE,
)
# Functions, by their qualified names, that read from the outside, write to it, or hand work to
# another thread or process.
_INPUT = frozenset(
    [f"{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")]
    + ["process_time", "datetime.now", "datetime.utcnow", "date.today", "input", "open"]
)
_OUTPUT = frozenset(["print", "TextIOWrapper.write", "StringIO.write", "BufferedWriter.write"])
DELEGATION = frozenset(
    ["Thread.start", "Popen.__init__", "Pool._map_async", "Pool.apply_async"]
    + [f"{kind}PoolExecutor.submit" for kind in ("Thread", "Process")]
)
# The standard library's functions that go through all attributes of an object.
_REFLECTORS = frozenset(
    "_asdict_inner _astuple_inner _AttributeHolder._get_kwargs PrettyPrinter._format "
    "Namespace.__contains__ Namespace.__eq__".split()
)
_BUILT_IN_REFLECTORS = (vars, dir, pickle.dumps)


class Observation:
    """What one traced call has run, could reach, and has changed."""

    def __init__(self, inputs: list[Tensor]) -> None:
        """`inputs` are those of the trace that is being recorded."""
        self._inputs = inputs
        # The uses of all the user's code that has run.
        self.uses = Uses()
        # The globals of that code, by the code object and the id of those globals.
        self.user_code: dict[tuple[CodeType, int], dict[str, Any]] = {}
        # The labels that are stored in an init scope, as by a layer's `build`.
        self.stored_outside: set[Label] = set()
        # Whether code that `inspects` may have been given a stand-in.
        self.may_notice_numbers = False
        # The first value that was seen in each free variable of a function's code.
        self.cells: dict[tuple[CodeType, str], Any] = {}
        # Only a frame shows what its function has left in free variables.
        self._assigning_frames: dict[CodeType, FrameType] = {}
        self._in_assigned_cells: list[Any] = []
        # These three are keyed by the id of the object.
        self._attributes: dict[int, Attributes] = {}
        self._contents: dict[int, Contents] = {}
        self._labels: dict[int, set[Label]] = {}
        # The identities of the objects that the call has made, if they are known.
        self._made: set[int] | None = None
        self._draws_afresh = False
        self.watch = traces.Watch(origins.origins, self._enter)

    def run(self, fn: Callable[[], Any]) -> Any:
        # The finalisers of other code's garbage would count as this call's work.
        collects = gc.isenabled()
        gc.disable()
        mark: list[Any] = []
        try:
            return self.watch.run(fn)
        finally:
            self._made = _made_since(mark)
            if collects:
                gc.enable()
            self.uses.reflects |= self._has_run_reflector()
            while self._assigning_frames:
                code, frame = self._assigning_frames.popitem()
                names = uses_of(code).stored.intersection(code.co_freevars)
                self._in_assigned_cells += [x for k, x in frame.f_locals.items() if k in names]
            self._draws_afresh = not self._has_own_generators_only()

    def _has_own_generators_only(self) -> bool:
        """Whether each random generator that ran was seeded by the call and dies with it.

        Such a generator gives the same numbers on every call, whereas one that is stored or
        returned may be drawn from again. To see which die, this drops all its references to them.
        """
        watch = self.watch
        if not all(has_seed and self.is_new(own) for own, has_seed in watch.generators.values()):
            return False
        if not watch.generators:
            return True
        made = {key: weakref.ref(own) for key, (own, _) in watch.generators.items()}
        watch.generators.clear()
        for functions in (watch.user_builtins, watch.library_builtins):
            functions[:] = [f for f in functions if id(f.__self__) not in made]
        for key in made:
            for known in (self._attributes, self._contents, self._labels):
                known.pop(key, None)
        assigned = {name for code, name in self.cells if name in uses_of(code).stored}
        for (code, name), key in [(place, id(value)) for place, value in self.cells.items()]:
            if key in made and name not in assigned:
                self.cells[code, name] = ABSENT
        return all(generator() is None for generator in made.values())

    def _has_run_reflector(self) -> bool:
        if any(code.co_qualname in _REFLECTORS for code, _ in self.watch.library_code):
            return True
        return any(function in _BUILT_IN_REFLECTORS for function in self.watch.user_builtins)

    def _enter(self, frame: FrameType) -> None:
        """Takes the snapshots for a function of the user's that is about to run."""
        code, local = frame.f_code, frame.f_locals
        uses = uses_of(code)
        if not _engine.is_tracing():
            self.stored_outside.update(uses.stored, uses.updated)
        if uses.inspects and not self.may_notice_numbers:
            self.may_notice_numbers = any(map(_may_hold_number, local.values()))
        if not uses.stored.isdisjoint(code.co_freevars):
            self._assigning_frames[code] = frame
        found: Found = [(k if k in code.co_freevars else (k,), x) for k, x in local.items()]
        if (code, id(frame.f_globals)) not in self.user_code:
            for each in {code, origins.originals.get(code, code)}:
                self.cells |= {(each, name): local.get(name, ABSENT) for name in each.co_freevars}
                found += self._add_user_code(each, uses_of(each), frame.f_globals)
        while found:
            found += self._note(*found.pop())

    def _add_user_code(self, code: CodeType, uses: Uses, namespace: dict[str, Any]) -> Found:
        self.user_code[code, id(namespace)] = namespace
        found = self._include(uses)
        found += [(name, namespace.get(name)) for name in uses.globals]
        found += [(None, module) for module in modules_named(uses.modules)]
        if id(namespace) not in self._attributes:
            self._attributes[id(namespace)] = Attributes(namespace)
        return found

    def _include(self, uses: Uses) -> Found:
        """Adds `uses`, and returns the attributes of known objects that its new names reach."""
        labels = uses.mentioned - self.uses.mentioned
        self.uses.include(uses)
        return [
            (key, known.before[key])
            for known in self._attributes.values()
            if type(known.owner) is not dict
            for key in known.before.keys() & labels
        ]

    def _note(self, label: Label, value: Any) -> Found:
        """Takes a snapshot of `value` if it has none, and returns the values that it leads to."""
        category = category_of(value)
        if category in _SNAPSHOTS:
            if category is Category.ARRAY and self.uses.is_only_measured(label):
                return []
            self._labels.setdefault(id(value), set()).add(label)
            if id(value) not in self._contents:
                contents = self._contents[id(value)] = _SNAPSHOTS[category](value)
                return _items(label, contents.before) if isinstance(contents, Items) else []
        elif category is Category.WRAPPER:
            return [(label, getattr(value, name)) for name in wrapped_names(value)]
        elif type(value) in (operator.attrgetter, operator.methodcaller):
            paths = [x for x in value.__reduce__()[1] if type(x) is str]
            names: set[Label] = {name for path in paths for name in path.split(".")}
            return self._include(Uses(mentioned=names, read=names, whole=names))
        elif category in _WITH_ATTRIBUTES:
            self._labels.setdefault(id(value), set()).add(label)
            return [] if id(value) in self._attributes else self._note_attributes(value, category)
        elif category in (Category.TENSOR, Category.STREAM):
            self._labels.setdefault(id(value), set()).add(label)
            if type(value) is itertools.count:
                self._contents.setdefault(id(value), Position(value))
        elif type(value) is str and "format" in self.uses.mentioned:
            self.uses.reflects |= FIELD_WITH_ATTRIBUTE.search(value) is not None
        return []

    def _note_attributes(self, value: Any, category: Category) -> Found:
        if category is Category.CLASS and origins.is_library_module(value.__module__):
            return []
        known = self._attributes[id(value)] = Attributes(value)
        names = known.before.keys()
        keys = names & self.uses.mentioned | names & origins.parts
        if category is Category.OBJECT and self.uses.reflects:
            keys |= names - (origins.library_names(type(value)) or set())
        if category is not Category.MODULE and itertools.count in map(type, known.before.values()):
            keys |= {key for key, x in known.before.items() if type(x) is itertools.count}
        classes = value.__bases__ if category is Category.CLASS else [type(value)]
        found: Found = [(key, known.before[key]) for key in keys]
        if type(value) is probes.CACHED_FUNCTION:
            # NumPy's draws show only in the state of their generator.
            results = probes.cached_results(value).values()
            found += [
                (None, result) for result in results if category_of(result) is Category.GENERATOR
            ]
        return found + [(None, kind) for kind in classes]

    def labels_of(self, value: Any) -> set[Label]:
        """The labels under which `value` was found as the user's functions started."""
        return self._labels.get(id(value), set())

    def is_new(self, value: Any) -> bool:
        """Whether the call certainly made `value`, which must be a container or an instance."""
        return self._made is not None and id(value) in self._made

    def is_old(self, value: Any) -> bool:
        """Whether `value` certainly existed before the call, or is not tracked by the collector."""
        return self._made is not None and id(value) not in self._made

    def has_contents(self, value: Any) -> bool:
        """Whether `value` has a snapshot of its contents, so that a change would show."""
        return id(value) in self._contents

    def is_introspected(self, value: Any) -> bool:
        return not self.uses.introspected.isdisjoint(self.labels_of(value))

    def is_old_container(self, value: Any) -> bool:
        """Whether `value` is an unchanged container from an attribute, a global or a closure."""
        if category_of(value) not in _SNAPSHOTS or self.changed_contents(value):
            return False
        return any(type(label) is str for label in self.labels_of(value))

    def can_output(self, tensor: Tensor) -> bool:
        """Whether the trace can output `tensor`. One from inside a loop's body cannot be output."""
        return type(tensor) is Number or traces.can_be_output(tensor, self._inputs)

    def changed_attributes(self, owner: Any) -> dict[Any, Any]:
        """The old values of the changed attributes.

        For globals, `owner` is their dict or module.
        """
        known = self._attributes.get(id(owner))
        return {} if known is None else known.changes()

    def changed_contents(self, owner: Any) -> Any:
        """A container's old items. For an array or a generator, whether it has changed."""
        known = self._contents.get(id(owner))
        return {} if known is None else known.changes()

    def new_values(self, *, in_new_objects: bool = True) -> list[Any]:
        """What the call may have put in attributes, items and free variables."""

        def counts(known: Attributes | Contents) -> bool:
            return in_new_objects or not self.is_new(known.owner)

        values, stored = list(self._in_assigned_cells), self.uses.stored
        for attributes in filter(counts, self._attributes.values()):
            now = attributes.now()
            values += [now[key] for key in now.keys() & (stored | attributes.changes().keys())]
        for contents in self._contents.values():
            # An old dict looks new once it is given its first object.
            is_kept = type(contents.owner) is dict or counts(contents)
            if is_kept and isinstance(contents, Items) and contents.changes():
                values.append(contents.owner)
        return values

    def has_changed_nothing(self) -> bool:
        known: list[Attributes | Contents] = [*self._attributes.values(), *self._contents.values()]
        stores_cell = any(name in self.uses.stored for _, name in self.cells)
        return not stores_cell and not any(each.changes() for each in known)

    def code(self) -> frozenset[Any]:
        """Identifies all the code that has run, the libraries' too."""
        return frozenset([*self.user_code, *(id(code) for code, _ in self.watch.library_code)])

    def changing_input(self) -> str | None:
        """A phrase that names an input of the call which no guard can check, or None."""
        watch = self.watch
        builtins = (*watch.user_builtins, *watch.library_builtins)
        if self._draws_afresh or any(f.__name__ == "urandom" for f in builtins):
            return "draws random numbers in Python"
        for function in watch.user_builtins:
            if function.__qualname__ in _INPUT:
                return f"calls `{function.__qualname__}`"
        if any(function is open for function in watch.library_builtins):
            return "opens a file"
        if any(code.co_qualname in DELEGATION for code, _ in watch.library_code):
            return "gives work to another thread or process"
        if watch.used_variable_outside:
            return "uses a variable in an init scope"
        return None if watch.library_code else "runs inside a debugger or a profiler"

    def output(self) -> str | None:
        """A phrase that names how the call has written to the outside, or None."""
        if any(function.__qualname__ in _OUTPUT for function in self.watch.user_builtins):
            return "prints or writes"
        logged = logging.Logger.handle.__code__
        return "logs" if any(code is logged for code, _ in self.watch.library_code) else None

    def undo(self, keeps_set_up: bool) -> None:
        """Takes back the changes of the user's code, so that it can run again.

        With `keeps_set_up`, new variables and layers stay. If there are any, the other attributes
        stay too, such as a `built` flag, and only counters are set back.
        """
        uses = self.uses
        changes = [
            (known, key, old)
            for known in self._attributes.values()
            for key, old in known.changes().items()
            if uses.may_store(key) and key not in self.stored_outside
        ]

        def is_kept_set_up(value: Any) -> bool:
            return keeps_set_up and _holds_state(value)

        has_set_up = any(is_kept_set_up(known.now().get(key)) for known, key, _ in changes)
        for known, key, old in changes:
            if key in uses.updated or not has_set_up:
                put(known.owner, key, old)
        written = uses.updated | {item[0] for item in uses.subscripts & uses.stored}
        # With other threads about, a container is restored only if this code names a write to it.
        is_alone = threading.active_count() == 1
        for identity, contents in self._contents.items():
            labels = self._labels[identity] - self.stored_outside
            is_own = labels & written or (is_alone and not labels & origins.parts)
            if is_own and contents.changes() and not is_kept_set_up(contents.owner):
                contents.restore()


def modules_named(names: Iterable[str]) -> list[Any]:
    """The loaded modules that importing these names could give. A relative name may fit several."""
    tails = tuple(f".{name}" for name in names)
    heads = {name.partition(".")[0] for name in names}
    return [
        module
        for name, module in (list(sys.modules.items()) if tails else [])
        if name in heads or (f".{name}".endswith(tails) and not origins.is_library_module(name))
    ]


def _made_since(mark: Any) -> set[int] | None:
    """The ids of the objects made since `mark`, or None if a collection has lost track of them.

    The garbage collector lists its youngest generation in order of creation.
    """
    young = gc.get_objects(generation=0)
    later = list(map(id, reversed(young)))
    return set(later[: later.index(id(mark))]) if id(mark) in later else None


def _items(label: Label, contents: Any) -> Found:
    if len(contents) > _MOST_ITEMS_SEARCHED:
        return []
    pairs = contents.items() if type(contents) is dict else enumerate(contents)
    return [((label, key), item) for key, item in pairs if type(item) not in ATOM_TYPES]


def _holds_state(value: Any, depth: int = 4) -> bool:
    category = category_of(value)
    if category in (Category.DICT, Category.SEQUENCE) and depth > 0:
        items = dict.values(value) if category is Category.DICT else value
        return any(_holds_state(item, depth - 1) for item in items)
    is_from_library = category is Category.OBJECT and origins.library_names(type(value)) is not None
    return category is Category.VARIABLE or is_from_library


def _may_hold_number(value: Any, depth: int = 4) -> bool:
    category = category_of(value)
    if category in (Category.DICT, Category.SEQUENCE):
        items = dict.values(value) if category is Category.DICT else value
        return depth == 0 or any(_may_hold_number(item, depth - 1) for item in items)
    if category is Category.OBJECT:
        return origins.library_names(type(value)) is None
    if category is Category.TENSOR:
        return type(value) is Number
    return category not in (
        Category.ATOM,
        Category.VARIABLE,
        Category.ARRAY,
        Category.CLASS,
        Category.MODULE,
    )
