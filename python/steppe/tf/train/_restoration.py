"""Gives saved values to the variables at the same paths, and to those that are made there later."""

import sys
import weakref
from typing import Any

import steppe
from keras_steppe.src.variable import Variable as KerasVariable
from steppe.tf import _variable
from steppe.tf.train._graph import (
    Saved,
    children,
    is_iterator,
    is_owner,
    is_variable,
    variables_under,
)

# The restorations that still have values for variables yet to be made, latest first.
_pending: list["Restoration"] = []
# While restorations are pending, a new variable's state is parked under this name, so that its
# first read goes through `_FirstUse`.
_PARKED = "_unread_state"


class Restoration:
    """The status object that `Checkpoint.restore` returns."""

    def __init__(self, root: Any, saved: Saved | None) -> None:
        self._has_file = saved is not None
        self._saved = saved or Saved([], {})
        # The matched objects, by node. They are held weakly, as the checkpoint is often dropped at
        # once.
        self._owners: dict[int, weakref.ref[Any]] = {}
        # The first node is also that of the object which the checkpoint was given as its root.
        self._roots = [weakref.ref(x) for x in [root._root_object] if is_owner(x)]
        self._restored: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._parts = [weakref.ref(x) for x in [root, *children(root).values()] if is_owner(x)]
        if saved is not None:
            self._owners[0] = weakref.ref(root)
            self.settle(only_unread=False)
            _pending.insert(0, self)
            _drop_finished()

    def settle(self, *, only_unread: bool) -> None:
        """Assigns the remaining values to the variables now at their paths, all or none.

        With `only_unread`, a variable that has been used since it was made is left alone.
        """
        values, pairs, iterators = self._saved.values, {}, {}
        found = [(x, number) for number, ref in self._owners.items() if (x := ref()) is not None]
        found += [(x, 0) for ref in self._roots if self._has_file and (x := ref()) is not None]
        seen = {id(x) for x, _ in found}
        # TensorFlow's files may reach a model's weights only through its optimizer.
        trained: set[int] = set()
        for x, number in found:
            node = self._saved.nodes[number]
            if "_iterations" in node.children and "_trainable_variables" in node.children:
                trained.update(map(id, getattr(x, "_trainable_variables", ())))
            if is_variable(x) and node.key in values and id(x) not in self._restored:
                is_due = not only_unread or id(x) in trained
                if _PARKED in vars(x) or (is_due and vars(x).get("_state") is not None):
                    pairs[node.key] = x
            elif is_iterator(x) and node.key in values:
                iterators[node.key] = x
            elif is_owner(x):
                self._owners.setdefault(number, weakref.ref(x))
            for name, part in children(x).items():
                if name in node.children and id(part) not in seen:
                    seen.add(id(part))
                    found.append((part, node.children[name]))
        for key, variable in pairs.items():
            own = tuple(variable._shape), variable._dtype
            # TensorFlow counts an optimizer's steps in wider integers.
            if "int" in variable._dtype and values[key].dtype.kind in "iu":
                cast = values[key].astype(variable._dtype)
                values[key] = cast if (cast == values[key]).all() else values[key]
            if own != (theirs := (values[key].shape, values[key].dtype.name)):
                raise ValueError(
                    f"The checkpoint's {key} has the shape and dtype {theirs}, but the variable "
                    f"{variable.path} has {own}."
                )
        earlier = _pending[_pending.index(self) + 1 :] if self in _pending else _pending
        with steppe.init_scope():
            for key, iterator in iterators.items():
                iterator._seek(*values.pop(key).tolist())
            for key, variable in pairs.items():
                _unpark(variable)
                variable._direct_assign(steppe.numpy.asarray(values.pop(key)))
                for each in (self, *earlier):
                    each._restored[id(variable)] = variable

    def _is_finished(self) -> bool:
        refs = [*self._owners.values(), *self._roots]
        return not self._saved.values or all(ref() is None for ref in refs)

    def assert_nontrivial_match(self) -> "Restoration":
        self._check_file()
        if len(self._owners) + len(self._restored) <= 1 + self._has_counter():
            raise AssertionError("Nothing but the root has matched the checkpoint.")
        return self

    def _has_counter(self) -> bool:
        return any(x._name == "save_counter" for x in self._restored.values())

    def assert_existing_objects_matched(self) -> "Restoration":
        self._check_file()
        self.settle(only_unread=True)
        parts = [x for ref in self._parts if (x := ref()) is not None]
        variables = [x for x in variables_under(parts) if id(x) not in self._restored]
        # TensorFlow's files lack these.
        moot = ("save_counter", "seed_generator_state")
        if missing := [x.path for x in variables if x._name not in moot]:
            raise AssertionError(f"The checkpoint has no value for {', '.join(missing)}.")
        return self

    def assert_consumed(self) -> "Restoration":
        self.assert_existing_objects_matched()
        if self._saved.values:
            raise AssertionError(f"No variable has taken {', '.join(self._saved.values)}.")
        return self

    def expect_partial(self) -> "Restoration":
        return self

    def _check_file(self) -> None:
        if not self._has_file:
            raise AssertionError("No checkpoint was given, so nothing has been restored.")


def settle_all(*, only_unread: bool) -> None:
    for restoration in list(_pending):
        restoration.settle(only_unread=only_unread)
    _drop_finished()


def _drop_finished() -> None:
    _pending[:] = [each for each in _pending if not each._is_finished()]


class _FirstUse:
    """Restores a new variable at its first read, by when it usually has its place in an object."""

    def __get__(self, variable: Any, owner: type | None = None) -> Any:
        if variable is None or (state := vars(variable).get(_PARKED)) is None:
            return None
        settle_all(only_unread=True)
        if sys._getframe(1).f_code.co_name == "_value":
            _unpark(variable)
        return state


def _park(variable: Any) -> None:
    _drop_finished()
    if _pending:
        KerasVariable._state = _FirstUse()  # type: ignore[assignment]
        vars(variable)[_PARKED] = vars(variable).pop("_state")


def _unpark(variable: Any) -> None:
    if _PARKED in (own := vars(variable)):
        own["_state"] = own.pop(_PARKED)


_variable.on_creation.append(_park)
