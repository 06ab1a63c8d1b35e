"""`tf.Module`."""

import collections
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_steppe.src.variable import Variable as KerasVariable
from steppe.tf._autograph import callee
from steppe.tf._name_scopes import get_current_name_scope, name_scope


def _in_order(nest: Any) -> Iterator[Any]:
    """The leaves, with a dict's in the order of its keys unless it is an OrderedDict."""
    if isinstance(nest, dict):
        keys = nest if isinstance(nest, collections.OrderedDict) else sorted(nest)
        nest = [nest[key] for key in keys]
    if isinstance(nest, list | tuple):
        for item in nest:
            yield from _in_order(item)
    else:
        yield nest


class Module:
    """A container that finds the variables in its attributes, its submodules and its layers."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name
        self._scope = "/".join(filter(None, [get_current_name_scope(), self.name]))

    @property
    def name(self) -> str:
        words = re.sub("(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
        return getattr(self, "_name", None) or words.lower()

    @property
    def variables(self) -> tuple[Any, ...]:
        found = (v for module in (self, *self.submodules) for v in module._own_variables())
        return tuple({id(v): v for v in found}.values())

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(v for v in self.variables if v.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Any, ...]:
        return tuple(v for v in self.variables if not v.trainable)

    @property
    def name_scope(self) -> Any:
        return name_scope(getattr(self, "_scope", self.name) + "/")

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return callee(method)(self, *args, **kwargs)

        return scoped

    @property
    def submodules(self) -> tuple["Module", ...]:
        found = {id(self): self}

        def visit(module: Module) -> None:
            children = [x for x in module._members() if isinstance(x, Module)]
            new = {id(child): child for child in children if id(child) not in found}
            found.update(new)
            for child in new.values():
                visit(child)

        visit(self)
        return tuple(found.values())[1:]

    def _members(self) -> list[Any]:
        return list(_in_order(vars(self)))

    def _own_variables(self) -> Iterator[Any]:
        for member in self._members():
            if isinstance(member, KerasVariable):
                yield member
            elif isinstance(member, keras.Layer):
                yield from member.variables
