"""TensorFlow's variables, which are Keras's too, and the modules that hold them."""

# Keras has no type annotations.
# mypy: allow-subclassing-any

import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

import keras

import steppe
import steppe.numpy as xp
from keras_steppe.src.variable import Variable as KerasVariable
from steppe import Tensor, _tree
from steppe._untraced import SetUpNeeded
from steppe.tf._amendments import around
from steppe.tf._conversion import convert_to_tensor, tensor
from steppe.tf._creation import ensure_shape
from steppe.tf.dtypes import DType, as_dtype


class Variable(keras.Variable):
    """Optimizers update it, and a layer that has it as an attribute counts it as a weight."""

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        *,
        dtype: Any = None,
        constraint: Any = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
    ) -> None:
        with steppe.init_scope():
            given = initial_value() if callable(initial_value) else initial_value
            value = convert_to_tensor(given, dtype)
        if value.is_symbolic:
            raise SetUpNeeded("Variable: the initial value depends on a traced value")
        if shape is not None:
            ensure_shape(value, shape)
        super().__init__(
            lambda shape, dtype: value,
            shape=value.shape,
            dtype=value.dtype.name,
            trainable=trainable is None or trainable,
            autocast=False,
            name=name and name.replace("/", "_"),
        )
        self.constraint = constraint

    @property
    def dtype(self) -> DType:
        return as_dtype(self._dtype)

    def read_value(self) -> Tensor:
        return tensor(self)

    def assign(self, value: Any, use_locking: bool = False, name: Any = None) -> Self:
        super().assign(self._like_self(value))
        return self

    def assign_add(self, delta: Any, use_locking: bool = False, name: Any = None) -> Self:
        return self.assign(self + self._like_self(delta))

    def assign_sub(self, delta: Any, use_locking: bool = False, name: Any = None) -> Self:
        return self.assign(self - self._like_self(delta))

    def __getitem__(self, key: Any) -> Tensor:
        """The result has an `assign` method, which writes to that part of the variable."""

        def assign(value: Any) -> Variable:
            places = xp.arange(math.prod(self.shape)).reshape(self.shape)[key]
            updates = xp.broadcast_to(self._like_self(value), places.shape)
            flat = xp.scatter_update(xp.ravel(self), places.reshape(-1, 1), updates.ravel())
            return self.assign(flat.reshape(self.shape))

        part = tensor(self)[key]
        vars(part)["assign"] = assign
        return part

    def _like_self(self, value: Any) -> Tensor:
        converted = tensor(value, self._dtype)
        if as_dtype(converted.dtype).is_floating and not self.dtype.is_floating:
            raise TypeError(f"assign: a variable of {self._dtype} cannot take {converted.dtype}")
        return xp.astype(converted, self._dtype)


def _on_value(name: str) -> Callable[..., Any]:
    return lambda self, *operands: getattr(tensor(self), name)(*operands)


def _refuse_in_place(self: Variable, other: Any) -> NoReturn:
    raise RuntimeError(
        "A Variable has no in-place operators: use assign, assign_add or assign_sub."
    )


# Keras's own operators would narrow a float64 array to float32.
for _name in "add sub mul truediv floordiv mod pow matmul and or xor".split():
    setattr(Variable, f"__{_name}__", _on_value(f"__{_name}__"))
    setattr(Variable, f"__r{_name}__", _on_value(f"__r{_name}__"))
    setattr(Variable, f"__i{_name}__", _refuse_in_place)
for _name in "eq ne lt le gt ge bool index iter format".split():
    setattr(Variable, f"__{_name}__", _on_value(f"__{_name}__"))


# By the identity of the engine's variable, which its owner keeps alive.
_owners: weakref.WeakValueDictionary[int, KerasVariable] = weakref.WeakValueDictionary()


def owner_of(state: steppe.Variable) -> Any:
    """The variable that the user knows, given the engine's."""
    owner = _owners.get(id(state))
    return owner if owner is not None and owner._state is state else state


def _note_owner(initialize: Callable[..., None], variable: KerasVariable, value: Any) -> None:
    initialize(variable, value)
    _owners[id(variable._state)] = variable


around(KerasVariable, "_initialize", _note_owner)


class Module:
    """Finds the variables among its attributes, and among those of its modules and layers."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return getattr(self, "_name", None) or type(self).__name__.lower()

    @property
    def variables(self) -> tuple[Any, ...]:
        found = (v for module in (self, *self.submodules) for v in module._own_variables())
        return tuple({id(v): v for v in found}.values())

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(v for v in self.variables if v.trainable)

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
        return _tree.flatten([value for _, value in sorted(vars(self).items())])[0]

    def _own_variables(self) -> Iterator[Any]:
        for member in self._members():
            if isinstance(member, KerasVariable):
                yield member
            elif isinstance(member, keras.Layer):
                yield from member.variables
