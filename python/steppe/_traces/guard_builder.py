"""Makes the guards on what an observed call has read, and finds what it has changed.

The search is breadth-first. It starts at the roots and at the globals that were used, and follows
the attributes and items that any code in the call names. Objects are guarded by identity, and
containers and arrays by their contents. To *open* a value is to make it a holder, and to *expand*
it is to add the guards on its parts.
"""

import functools
import operator
import threading
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

from steppe._engine import traces
from steppe._engine.traces import Expect, Origin, Reach
from steppe._traces import origins, probes
from steppe._traces.bytecode import Label
from steppe._traces.changes import Changes, Guard, Place
from steppe._traces.observation import Observation, modules_named
from steppe._traces.values import (
    ABSENT,
    ATOM_TYPES,
    Category,
    attributes_of,
    category_of,
    in_cell,
    in_slot,
    is_frozen,
    slots_of,
    wrapped_names,
)

# Takes a holder's index, its value, and the label or other context with which it was reached.
Expansion = Callable[[int, Any, Any], None]

# The label of a value that may be used in any way.
_ANY = object()
_UNCHANGED: Any = object()
_ITERATOR_TAKERS = frozenset(["next", "__next__", "send", "islice"])
_QUEUE_TAKERS = frozenset(["get", "get_nowait"])
_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE: other classes cannot be changed.
# Only this many of an `lru_cache`'s latest results are guarded, to bound the time of a check.
_MOST_CACHED_RESULTS = 256
# An enum's members are slow to look up.
_ITEM, _POSITION, _PROBE, _ITSELF = Reach.ITEM, Reach.POSITION, Reach.PROBE, Reach.ITSELF
_ATTRIBUTE = Reach.ATTRIBUTE
_EQUAL, _SAME, _TYPE = Expect.EQUAL, Expect.SAME, Expect.TYPE


class GuardBuilder:
    """Its constructor does all the work, and leaves the result in the public attributes."""

    def __init__(
        self,
        seen: Observation,
        roots: Sequence[Any],
        changes: Changes,
        on_death: Callable[[Any], None],
    ) -> None:
        """`on_death` is called when an object dies without which the guards cannot pass."""
        self.guards = traces.Guards()
        self._changes = changes
        # The modules and dicts of globals that a check needs as roots, after the call's own.
        self.namespaces: list[Any] = []
        # The sizes of the arrays that the trace may have copied, by their digests.
        self.array_bytes: dict[int, int] = {}
        self._seen, self._uses, self._on_death = seen, seen.uses, on_death
        self._add = self.guards.add
        self._root_count = len(roots)
        # Holders are expanded in the order of their indices, as a check visits them.
        self._queue: deque[tuple[Expansion, int, Any, Any]] = deque()
        # By id, each holder's index and its object, which is kept so that the id is not reused.
        self._visited: dict[Any, tuple[int, Any]] = {}
        self._subscripts: dict[Label, list[Any]] = {}
        for label, key in self._uses.subscripts:
            self._subscripts.setdefault(label, []).append(key)
        library_code = list(seen.watch.library_code)
        self._library_code = {id(code) for code, _ in library_code}
        self._user_code = {code for code, _ in seen.user_code}
        self._library_names = {name for code, _ in library_code for name in code.co_names}
        self._library_names -= origins.bookkeeping
        self._library_classes = {code.co_qualname.rpartition(".")[0] for code, _ in library_code}
        self._ran_library_method: dict[type, bool] = {}
        # Each is a pair, indexed by whether the object has methods from a library.
        read, mentioned = self._uses.read, self._uses.mentioned
        self._read = frozenset(read), frozenset(read - origins.bookkeeping | self._library_names)
        self._mentioned = mentioned, mentioned - origins.bookkeeping | self._library_names

        for position, root in enumerate(roots):
            self._guard_root(position, root)
        self._guard_namespaces(library_code)
        while self._queue:
            expand, holder, value, context = self._queue.popleft()
            expand(holder, value, context)
        self._visited.clear()

    def _guard_root(self, position: int, root: Any) -> None:
        kind: Any = type(root)
        if (
            category_of(root) is Category.OBJECT
            and kind.__eq__ is not object.__eq__
            and kind.__hash__
        ):
            self._guard_contents(0, _POSITION, position, root, _ANY, self._expand_object)
        else:
            self._guard(0, _POSITION, position, root, _ANY)

    def _guard_namespaces(self, library_code: list[Any]) -> None:
        """Guards the globals that were used.

        Of a library's, only constants count, such as `floatx`.
        """

        def position_for(namespace: Any) -> int:
            self.namespaces.append(namespace)
            return self._root_count + len(self.namespaces) - 1

        for namespace, names in _by_namespace(
            (code, x) for (code, _), x in self._seen.user_code.items()
        ):
            # A namespace that the call made for `eval` holds only local state.
            if self._seen.is_new(namespace) and "__spec__" not in namespace:
                continue
            keys = names & self._uses.globals
            if self._uses.reflects_globals:
                keys |= {key for key in namespace if key[:2] != "__"}
            holder = self._open(0, _POSITION, position_for(namespace), namespace)
            self._queue.append((self._expand_globals, holder, namespace, keys))
        for namespace, names in _by_namespace(library_code):
            if settings := _settings(namespace, names):
                holder = self._open(0, _POSITION, position_for(namespace), namespace)
                for key in settings:
                    self._add(holder, _ITEM, key, _EQUAL, namespace[key])
        for code, probe in origins.settings.items():
            if id(code) in self._library_code:
                self._probe(0, None, probe)
        for module in modules_named(self._uses.modules):
            self._guard(0, _POSITION, position_for(module), module, _ANY)

    def _open(self, holder: int, reach: Reach, key: Any, value: Any) -> int:
        return self._add(holder, reach, key, _TYPE, weakref.ref(type(value)), True)

    def _guard(self, holder: int, reach: Reach, key: Any, value: Any, label: Label) -> None:
        category = category_of(value)
        if value is ABSENT:
            self._add(holder, reach, key, Expect.ABSENT, None)
        elif category is Category.ATOM or (
            type(value) is tuple and ATOM_TYPES.issuperset(map(type, value))
        ):
            self._add(holder, reach, key, _EQUAL, value)
        elif category in (Category.DICT, Category.SEQUENCE, Category.COLLECTION):
            self._guard_contents(holder, reach, key, value, label, self._expand_container)
        elif category is Category.ARRAY:
            self._guard_contents(holder, reach, key, value, label, self._expand_array)
        elif category is Category.WRAPPER:
            self._guard_contents(holder, reach, key, value, label, self._expand_wrapper)
        elif type(value).__weakrefoffset__:
            self._guard_identity(holder, reach, key, value, category)
        elif category is Category.OBJECT and _shows_contents(value):
            self._guard_contents(holder, reach, key, value, _ANY, self._expand_object)
        else:
            self._add(holder, reach, key, _EQUAL, value)
        if category is Category.TENSOR and value.is_symbolic:
            self._changes.left_behind.append(value)
        elif category is Category.STREAM and self._may_take_from(value, label):
            self._changes.note_input(f"takes from a {type(value).__name__}")
        elif category is Category.GENERATOR and self._may_draw_from(value):
            self._changes.note_input("draws random numbers in Python")

    def _may_draw_from(self, generator: Any) -> bool:
        # One that the call has made and kept has no earlier state to compare.
        return self._seen.is_new(generator) or bool(self._seen.changed_contents(generator))

    def _may_take_from(self, stream: Any, label: Label) -> bool:
        if self._seen.has_contents(stream):
            return bool(self._seen.changed_contents(stream))
        # A stream with no label may still be reached as an argument, an item or a bound method.
        ways = self._seen.labels_of(stream)
        if label is not _ANY or any(type(way) is tuple or way in self._uses.read for way in ways):
            return True
        takers = _ITERATOR_TAKERS if hasattr(type(stream), "__next__") else _QUEUE_TAKERS
        return not takers.isdisjoint(self._uses.read)

    def _guard_contents(
        self, holder: int, reach: Reach, key: Any, value: Any, label: Label, expand: Expansion
    ) -> None:
        identity = id(value), _ANY if self._is_whole(label) else label
        if identity in self._visited:
            self._add(holder, reach, key, Expect.ALIAS, self._visited[identity][0])
        else:
            opened = self._open(holder, reach, key, value)
            self._visited[identity] = opened, value
            self._queue.append((expand, opened, value, label))

    def _guard_identity(
        self, holder: int, reach: Reach, key: Any, value: Any, category: Category
    ) -> None:
        expand = None if id(value) in self._visited else self._expansion(value, category)
        same = weakref.ref(value, self._on_death)
        opened = self._add(holder, reach, key, _SAME, same, expand is not None)
        if expand is not None:
            self._visited[id(value)] = opened, value
            self._queue.append((expand, opened, value, _ANY))

    def _expansion(self, value: Any, category: Category) -> Expansion | None:
        if category is Category.FUNCTION:
            code = value.__code__
            has_run = id(code) in self._library_code and set(code.co_freevars) - {"__class__"}
            is_user_code = origins.origins[code.co_filename] is Origin.USER
            return self._expand_function if has_run or is_user_code else None
        if category is Category.CLASS:
            return self._expand_class if value.__flags__ & _HEAP_TYPE else None
        if category is Category.VARIABLE:
            return self._expand_variable
        if category is Category.OPAQUE and (probe := probes.hidden_value(type(value))):
            return lambda holder, value, _: self._probe(holder, value, probe)
        return self._expand_object if category in (Category.OBJECT, Category.MODULE) else None

    def _probe(self, holder: int, value: Any, probe: probes.Probe) -> None:
        self._guard(holder, _PROBE, probe, probe(value), _ANY)

    def _is_whole(self, label: Label) -> bool:
        uses = self._uses
        return label is _ANY or label in (uses.read if uses.reflects else uses.whole)

    def _guard_place(
        self, holder: int, reach: Reach, key: Any, place: Place, value: Any, old: Any, label: Label
    ) -> None:
        if old is _UNCHANGED:
            guard = self._changes.judge_unchanged(place, value)
        else:
            guard = self._changes.judge_change(place, old, value)
        if guard is Guard.PRESENT_VALUE:
            self._guard(holder, reach, key, value, label)
        elif guard is Guard.OLD_VALUE:
            self._add(holder, reach, key, _EQUAL, old)
        elif guard is Guard.OLD_OUTLINE:
            self._guard_outline(holder, reach, key, old)

    def _guard_outline(self, holder: int, reach: Reach, key: Any, old: Any) -> None:
        getter = operator.attrgetter if reach is _ATTRIBUTE else operator.itemgetter
        self._add(holder, _PROBE, probes.outline_of(getter(key)), _EQUAL, probes.outline(old))

    def _place(self, holder: int, owner: Any, key: Any, name: Label, label: Label) -> Place:
        return Place(holder, owner, key, name, label is _ANY or label in self._uses.read)

    def _expand_globals(self, holder: int, namespace: dict[str, Any], keys: set[str]) -> None:
        changed = self._seen.changed_attributes(namespace)
        for key in keys:
            label = key if key in self._uses.mentioned else _ANY
            place = self._place(holder, namespace, key, key, label)
            value, old = namespace.get(key, ABSENT), changed.get(key, _UNCHANGED)
            self._guard_place(holder, _ITEM, key, place, value, old, label)

    def _expand_object(self, holder: int, value: Any, _: Label) -> None:
        kind = type(value)
        changed = self._seen.changed_attributes(value)
        if (attributes := attributes_of(value)) is not None:
            if issubclass(kind, threading.local):
                own = self._open(holder, _PROBE, attributes_of, attributes)
            else:
                own = self._open(holder, Reach.ATTRIBUTES, None, attributes)
            self._queue.append((self._expand_attributes, own, value, (changed, own, attributes)))
        for name in slots_of(kind):
            if (label := self._label(value, name, origins.library_names(kind))) is not None:
                place = self._place(holder, value, name, name, label)
                now, old = in_slot(value, name), changed.get(name, _UNCHANGED)
                self._guard_place(holder, _ATTRIBUTE, name, place, now, old, label)
        if probe := probes.hidden_value(kind):
            self._probe(holder, value, probe)
        if kind is probes.CACHED_FUNCTION and not origins.is_library_module(value.__module__):
            results = probes.cached_results(value)
            opened = self._open(holder, _PROBE, probes.cached_results, results)
            self._queue.append((self._expand_cached_results, opened, results, _ANY))
        if kind.__flags__ & _HEAP_TYPE and origins.library_names(kind) is None:
            self._add(holder, _ITSELF, None, _TYPE, weakref.ref(kind))
        self._guard_others(holder, [kind])

    def _expand_cached_results(self, holder: int, results: dict[Any, Any], _: Label) -> None:
        """A cache hit runs no code, so guard the results themselves. New entries do no harm."""
        for key, result in list(results.items())[-_MOST_CACHED_RESULTS:]:
            self._guard(holder, _ITEM, key, result, _ANY)

    def _guard_others(self, holder: int, objects: Iterable[Any]) -> None:
        for each in objects:
            if id(each) not in self._visited and each is not object:
                self._guard(holder, Reach.REFERENT, weakref.ref(each), each, _ANY)

    def _expand_class(self, holder: int, kind: type, _: Label) -> None:
        own = self._open(holder, Reach.ATTRIBUTES, None, {})
        context = self._seen.changed_attributes(kind), holder, kind
        self._queue.append((self._expand_attributes, own, kind, context))
        self._guard_others(holder, kind.__bases__)

    def _label(self, owner: Any, name: str, inherited: frozenset[str] | None) -> Label:
        """The label of an attribute, or None if no code in the call can have used it."""
        if inherited is not None:
            if name in origins.bookkeeping:
                return None
            is_from_library = name in inherited or name not in self._uses.stored
            if (name in self._library_names and is_from_library) or type(
                owner
            ) is functools.partial:
                return _ANY
        if name in self._uses.mentioned:
            return name
        is_reachable = name not in (inherited or ()) and self._has_unnamed_reads(owner)
        return _ANY if is_reachable or category_of(owner) is Category.CLASS else None

    def _has_unnamed_reads(self, owner: Any) -> bool:
        """Whether reflection may have read attributes of `owner` that no code names."""
        category = category_of(owner)
        if category is Category.MODULE:
            return self._uses.reflects and self._seen.is_introspected(owner)
        if category is Category.CLASS:
            return self._uses.reflects and not origins.is_library_module(owner.__module__)
        is_namespace = issubclass(type(owner), types.SimpleNamespace)
        return self._uses.reflects or (is_namespace and self._seen.is_introspected(owner))

    def _has_run_library_method(self, kind: type) -> bool:
        """Whether a method that the class inherits from a library has run."""
        if kind not in self._ran_library_method:
            self._ran_library_method[kind] = any(
                base.__qualname__ in self._library_classes for base in kind.__mro__
            )
        return self._ran_library_method[kind]

    def _expand_attributes(self, holder: int, owner: Any, context: Any) -> None:
        """Guards the dict of attributes of an object, a module or a class.

        `context` has the old values of the changed attributes, and then the holder index and the
        object into which a replay stores.
        """
        changed, *target = context
        category, uses = category_of(owner), self._uses
        attributes = dict(vars(owner) if category is Category.CLASS else target[1])
        inherited = origins.library_names(owner if category is Category.CLASS else type(owner))
        is_library_module = category is Category.MODULE and origins.is_library_module(
            attributes.get("__name__")
        )
        is_from_library = is_library_module or (
            category is Category.CLASS and origins.is_library_module(owner.__module__)
        )
        keys: set[Any] = self._mentioned[inherited is not None].intersection(attributes)
        if category is Category.CLASS:
            keys |= {key for key, x in attributes.items() if key[:2] == "__" and self._has_run(x)}
        elif inherited and not self._has_run_library_method(type(owner)):
            # No library method ran on this object, so the library's names match only by chance.
            keys = {key for key in keys if key in inherited or key in uses.mentioned}
        if not is_library_module and self._has_unnamed_reads(owner):
            others = attributes.keys() - (inherited or set()) - origins.bookkeeping
            keys |= {key for key in others if str(key)[:2] != "__"}
            if inherited is None:
                self._add(holder, _ITSELF, None, Expect.KEYS, tuple(attributes))
        for key in keys | changed.keys() & uses.stored:
            value = attributes.get(key, ABSENT)
            is_simple = type(value) in ATOM_TYPES or (
                is_from_library and _is_library_function(value)
            )
            if is_simple and key not in uses.stored and key not in changed:
                self._add(holder, _ITEM, key, _EQUAL, value)
            elif (label := self._label(owner, key, inherited)) is _ANY and key not in changed:
                self._guard(holder, _ITEM, key, value, label)
            elif label is not None:
                place = self._place(target[0], target[1], key, key, label)
                old = changed.get(key, _UNCHANGED)
                self._guard_place(holder, _ITEM, key, place, value, old, label)
        for key in attributes.keys() & origins.outputs if inherited else ():
            if value := attributes[key]:
                self._changes.note_output(Place(target[0], target[1], key, key, False), value)
        if not is_library_module:  # A new attribute may hide the class's, or a default.
            names = self._read[inherited is not None]
            count = len(names.intersection(attributes))
            self._add(holder, _ITSELF, None, Expect.NAMES, (names, count))

    def _has_run(self, value: Any) -> bool:
        if type(value) is not types.FunctionType:
            return False
        return id(value.__code__) in self._library_code or value.__code__ in self._user_code

    def _expand_variable(self, holder: int, variable: Any, _: Label) -> None:
        name = "trainable"
        old = self._seen.changed_attributes(variable).get(name, _UNCHANGED)
        place = self._place(holder, variable, name, name, _ANY)
        self._guard_place(holder, _ATTRIBUTE, name, place, variable.trainable, old, _ANY)

    def _expand_wrapper(self, holder: int, wrapper: Any, _: Label) -> None:
        for name in wrapped_names(wrapper):
            if category_of(getattr(wrapper, name)) is not Category.MODULE:
                self._guard(holder, _ATTRIBUTE, name, getattr(wrapper, name), _ANY)

    def _expand_function(self, holder: int, function: types.FunctionType, _: Label) -> None:
        code = function.__code__
        if vars(function).keys() & self._uses.mentioned:
            self._expand_object(holder, function, _ANY)
        if code in self._user_code:
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                self._guard(holder, _ATTRIBUTE, name, getattr(function, name), _ANY)
        elif id(code) not in self._library_code:
            return
        if cells := function.__closure__:
            closure = self._open(holder, _ATTRIBUTE, "__closure__", cells)
            self._queue.append((self._expand_closure, closure, cells, code))

    def _expand_closure(self, holder: int, cells: Any, code: types.CodeType) -> None:
        for position, (name, cell) in enumerate(zip(code.co_freevars, cells, strict=True)):
            if id(cell) not in self._visited and name != "__class__":
                opened = self._open(holder, _POSITION, position, cell)
                self._visited[id(cell)] = opened, cell
                self._queue.append((self._expand_cell, opened, cell, (code, name)))

    def _expand_cell(self, holder: int, cell: types.CellType, variable: Any) -> None:
        name, value, first = variable[1], in_cell(cell), self._seen.cells
        old = _UNCHANGED
        if name in self._uses.stored and first.get(variable, value) is not value:
            old = first[variable]
            self._changes.cells.append((cell, old))
        label = name if variable in first and name in self._uses.mentioned else _ANY
        place = self._place(holder, cell, "cell_contents", name, label)
        self._guard_place(holder, _ATTRIBUTE, "cell_contents", place, value, old, label)

    def _expand_array(self, holder: int, array: Any, label: Label) -> None:
        if self._seen.changed_contents(array):
            self._changes.note_effect(label, [], is_read=True)
        self._probe(holder, array, probes.ARRAY_OUTLINE)
        if "_mask" in (attributes_of(array) or ()):
            self._guard(holder, _ATTRIBUTE, "_mask", array._mask, _ANY)
        if (self._is_whole(label) or label in self._subscripts) and not is_frozen(array):
            if array.dtype.hasobject:
                self._probe(holder, array, probes.ELEMENTS)
            else:
                self._add(holder, _PROBE, traces.digest, _EQUAL, digest := traces.digest(array))
                self.array_bytes[digest] = array.nbytes

    def _expand_container(self, holder: int, container: Any, label: Label) -> None:
        category, changed = category_of(container), self._seen.changed_contents(container)
        keys, is_measured = self._subscripts.get(label, []), label in self._uses.measured
        # In the user's own class, a subscript or an attribute such as `size` may mean anything.
        is_own = not origins.is_library_module(type(container).__module__)
        is_whole = self._is_whole(label) or bool(keys and category is Category.COLLECTION)
        is_whole |= is_own and label in self._uses.read
        # Adding to a set may have changed nothing only this time.
        is_whole |= isinstance(container, set) and label in self._uses.updated and not changed
        # From each item's actual key or position to the subscript in the code, which may be
        # negative.
        named = {} if is_whole else {key: key for key in keys}
        if named and category is Category.SEQUENCE:
            size = len(container)
            named = {key % size: key for key in keys if type(key) is int and -size <= key < size}
            is_measured |= set(named) != set(keys)
        reach = _ITEM if category is Category.DICT else _POSITION
        stored = {key: old for key, old in changed.items() if key not in named}
        is_read = is_whole or is_measured
        if stored and not self._note_items(holder, container, label, stored, is_read):
            stored = {}
        if is_whole:
            self._guard_items(holder, container, category, reach, stored)
        elif is_measured:
            self._probe(holder, container, len)
        for key, subscript in named.items():
            value = (
                dict.get(container, key, ABSENT) if category is Category.DICT else container[key]
            )
            item = label, subscript
            place, old = (
                self._place(holder, container, key, item, item),
                changed.get(key, _UNCHANGED),
            )
            self._guard_place(holder, reach, key, place, value, old, item)
        if type(container).__dictoffset__ and origins.library_names(type(container)) is None:
            opened = self._open(holder, _ITSELF, None, container)
            self._queue.append((self._expand_object, opened, container, label))

    def _note_items(
        self, holder: int, container: Any, label: Label, old: dict[Any, Any], is_read: bool
    ) -> bool:
        """Records changed items that no constant subscript names. True if they are plain stores."""
        category = category_of(container)
        items = dict(container.items() if category is Category.DICT else enumerate(container))
        new = {key: items.get(key) for key in old}
        if category is Category.COLLECTION or not all(
            self._changes.replaces_output(old[key], new[key]) for key in old
        ):
            self._changes.note_effect(label, list(new.values()), is_read)
            return False
        for key in old:
            self._changes.stores.append((Place(holder, container, key, label, False), new[key]))
            self._guard_outline(holder, _ITEM, key, old[key])
        return True

    def _guard_items(
        self, holder: int, container: Any, category: Category, reach: Reach, skipped: Container[Any]
    ) -> None:
        items: Iterable[tuple[Any, Any]] = ()
        if category is Category.SEQUENCE and ATOM_TYPES.issuperset(map(type, container)):
            self._add(holder, _ITSELF, None, Expect.ITEMS, tuple(container))
        elif category is Category.SEQUENCE:
            self._add(holder, _ITSELF, None, Expect.LENGTH, len(container))
            items = enumerate(container)
        elif category is Category.COLLECTION:
            is_mapping = type(container) is types.MappingProxyType
            self._probe(holder, container, probes.pairs if is_mapping else tuple)
        elif isinstance(container, OrderedDict) or not ATOM_TYPES.issuperset(map(type, container)):
            self._probe(holder, container, probes.pairs)
        else:
            self._add(holder, _ITSELF, None, Expect.KEYS, tuple(dict.keys(container)))
            items = dict.items(container)
        for key, item in list(items):
            if key not in skipped:
                self._guard(holder, reach, key, item, _ANY)


def _by_namespace(code: Iterable[Any]) -> Iterable[tuple[dict[str, Any], set[str]]]:
    """Groups pairs of code and its globals: each dict of globals, with the names used in it."""
    found: dict[int, tuple[dict[str, Any], set[str]]] = {}
    for each, namespace in code:
        found.setdefault(id(namespace), (namespace, set()))[1].update(each.co_names)
    return found.values()


def _settings(namespace: dict[str, Any], names: Iterable[str]) -> set[str]:
    named = namespace.keys() & names
    return {key for key in named if type(namespace[key]) in ATOM_TYPES and key[:2] != "__"}


def _is_library_function(member: Any) -> bool:
    """Such a member holds none of the user's state, so a guard on its identity is enough."""
    if type(member) in (property, staticmethod, classmethod):
        member = member.fget if type(member) is property else member.__func__
    if type(member) is not types.FunctionType:
        return False
    is_from_library = origins.origins[member.__code__.co_filename] is Origin.LIBRARY
    return is_from_library and origins.is_library_module(member.__module__)


def _shows_contents(value: Any) -> bool:
    kind = type(value)
    return attributes_of(value) is not None or bool(slots_of(kind) or probes.hidden_value(kind))
