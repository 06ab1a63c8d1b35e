"""`tf.Variable`, which is a Keras variable too."""

# Keras has no type annotations.
# mypy: allow-subclassing-any

import enum
import math
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import keras
import numpy as np

import steppe
import steppe.numpy as xp
from keras_steppe.src import hooks
from keras_steppe.src.variable import Variable as KerasVariable
from steppe import Tensor
from steppe._untraced import SetUpNeeded
from steppe.tf import _python_loops
from steppe.tf._callers import is_library
from steppe.tf._checks import with_check
from steppe.tf._conversion import convert_to_tensor, tensor
from steppe.tf._creation import ensure_shape
from steppe.tf._indexing import gather, gather_nd, scattered
from steppe.tf._name_scopes import get_current_name_scope
from steppe.tf._shape import shape_of
from steppe.tf._tensor import BINARY_OPERATORS, TfTensor, adopt, operate, subscript
from steppe.tf.dtypes import DType, as_dtype


def _block_of(key: Any, shape: Sequence[int]) -> tuple[list[Any], list[int]] | None:
    """The starts and the shape of the block that a subscript names, if it names one."""
    parts = list(key) if type(key) is tuple else [key]
    starts: list[Any] = [0] * len(shape)
    lengths = list(shape)
    for axis, part in enumerate(parts):
        if type(part) is slice and part.step is None:
            span = range(shape[axis])[part]
            starts[axis], lengths[axis] = span.start, len(span)
        elif type(part) is int or (
            isinstance(part, Tensor) and part.ndim == 0 and as_dtype(part.dtype).is_integer
        ):
            starts[axis], lengths[axis] = part, 1
        else:
            return None
    return starts, lengths


class VariableAggregation(enum.StrEnum):
    """How the assignments of several replicas are combined."""

    NONE = "none"
    SUM = "sum"
    MEAN = "mean"
    ONLY_FIRST_REPLICA = "only_first_replica"


class VariableSynchronization(enum.StrEnum):
    """Accepted and ignored: replicas are combined at the end of each `Strategy.run`."""

    AUTO = "auto"
    NONE = "none"
    ON_WRITE = "on_write"
    ON_READ = "on_read"


class _Value(TfTensor):
    """`value` is a property in Keras, and a method in TensorFlow."""

    def __call__(self) -> Tensor:
        return TfTensor(self)


class IndexedSlices(NamedTuple):
    """Some rows of a tensor, for `scatter_add` and the like. Gradients are never of this type."""

    values: Any
    indices: Any
    dense_shape: Any = None


def _scattering_rows(reduction: str | None, change: Callable[..., Tensor] = tensor) -> Any:
    def scatter(
        self: "Variable", sparse_delta: IndexedSlices, use_locking: bool = False, name: Any = None
    ) -> Any:
        indices = tensor(sparse_delta.indices)
        values = change(self._like_self(sparse_delta.values))
        rows = xp.broadcast_to(values, (*indices.shape, *self.shape[1:]))
        return self._scatter(indices[..., None], rows, reduction)

    return scatter


class Variable(keras.Variable):
    """TensorFlow's variable. It is a Keras variable too, so layers and optimizers take it."""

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
            aggregation=str(aggregation or "none").lower(),
            name=name and name.replace("/", "_"),
        )
        self.constraint = constraint
        self._given_name = "/".join(filter(None, [get_current_name_scope(), name or "Variable"]))

    @property
    def dtype(self) -> DType:
        return as_dtype(self._dtype)

    @property
    def shape(self) -> Any:
        return self._shape if is_library(sys._getframe(1)) else shape_of(self._shape)

    @property
    def name(self) -> Any:
        return self._name if is_library(sys._getframe(1)) else f"{self._given_name}:0"

    @property
    def value(self) -> Any:
        return super().value if is_library(sys._getframe(1)) else _Value(super().value)

    def numpy(self) -> Any:
        return np.array(self) if is_library(sys._getframe(1)) else np.array(self)[()]

    def read_value(self) -> Tensor:
        return TfTensor(self)

    def assign(
        self, value: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> Any:
        super().assign(self._like_self(value))
        return self if read_value else None

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> Any:
        return self.assign(tensor(self) + self._like_self(delta), read_value=read_value)

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: Any = None, read_value: bool = True
    ) -> Any:
        return self.assign(tensor(self) - self._like_self(delta), read_value=read_value)

    def _scatter(self, indices: Any, updates: Any, reduction: str | None) -> Any:
        values = self._like_self(updates)
        return self.assign(scattered(tensor(self), indices, values, reduction, "Variable.scatter"))

    def scatter_nd_update(self, indices: Any, updates: Any, name: Any = None) -> Any:
        return self._scatter(indices, updates, None)

    def scatter_nd_add(self, indices: Any, updates: Any, name: Any = None) -> Any:
        return self._scatter(indices, updates, "add")

    def scatter_nd_sub(self, indices: Any, updates: Any, name: Any = None) -> Any:
        return self._scatter(indices, -self._like_self(updates), "add")

    scatter_add = _scattering_rows("add")
    scatter_div = _scattering_rows("mul", xp.reciprocal)
    scatter_max = _scattering_rows("max")
    scatter_min = _scattering_rows("min")
    scatter_mul = _scattering_rows("mul")
    scatter_sub = _scattering_rows("add", xp.negative)
    scatter_update = _scattering_rows(None)

    def sparse_read(self, indices: Any, name: Any = None) -> Tensor:
        return gather(self, indices)

    def gather_nd(self, indices: Any, name: Any = None) -> Tensor:
        return gather_nd(self, indices)

    def __iter__(self) -> Iterator[Tensor]:
        return _python_loops.looping(map(TfTensor, tensor(self)))

    def __bool__(self) -> bool:
        return _python_loops.tested(bool(tensor(self)), sys._getframe(1))

    def __getitem__(self, key: Any) -> Tensor:
        """The result has an `assign` method, which writes to that part of the variable."""

        def assign(value: Any) -> Any:
            if (block := _block_of(key, self.shape)) is not None:
                updates = xp.broadcast_to(self._like_self(value), part.shape).reshape(block[1])
                return self.assign(xp.slice_update(tensor(self), block[0], updates))
            places = subscript(xp.arange(math.prod(self.shape)).reshape(self.shape), key)
            updates = xp.broadcast_to(self._like_self(value), places.shape)
            flat = xp.scatter_update(xp.ravel(self), places.reshape(-1, 1), updates.ravel())
            return self.assign(flat.reshape(self.shape))

        part = subscript(tensor(self), key)
        vars(part)["assign"] = assign
        return part

    def _like_self(self, value: Any) -> Tensor:
        converted = tensor(value, self._dtype)
        if as_dtype(converted.dtype).is_floating and not self.dtype.is_floating:
            raise TypeError(f"assign: a variable of {self._dtype} cannot take {converted.dtype}")
        result = xp.astype(converted, self._dtype)
        if not self.dtype.is_integer or np.can_cast(converted.dtype, result.dtype):
            return result
        return with_check(
            result, result == converted, f"assign: a value does not fit {self._dtype}"
        )


def _on_value(name: str) -> Callable[..., Any]:
    return lambda self, *operands: adopt(getattr(tensor(self), name)(*operands))


def _operator(name: str) -> Callable[..., Any]:
    plain = _on_value(name)
    return lambda x, y: plain(x, y) if is_library(sys._getframe(1)) else operate(name, tensor(x), y)


def _refuse_in_place(self: Variable, other: Any) -> NoReturn:
    raise RuntimeError(
        "A Variable has no in-place operators: use assign, assign_add or assign_sub."
    )


# Keras's own operators would narrow a float64 array to float32.
for _name in BINARY_OPERATORS:
    setattr(Variable, _name, _operator(_name))
for _name in "add sub mul truediv floordiv mod pow matmul and or xor".split():
    setattr(Variable, f"__i{_name}__", _refuse_in_place)
for _name in "neg abs invert index format".split():
    setattr(Variable, f"__{_name}__", _on_value(f"__{_name}__"))


# The Keras variable that owns each variable of the engine, by the id of the latter.
_owners: weakref.WeakValueDictionary[int, KerasVariable] = weakref.WeakValueDictionary()


# These are called with each Keras variable as soon as it has its first value.
on_creation: list[Callable[[Any], None]] = []


def owner_of(state: steppe.Variable) -> Any:
    """The variable that the user knows, given the engine's."""
    owner = _owners.get(id(state))
    return owner if owner is not None and owner._state is state else state


def _note_owner(variable: KerasVariable) -> None:
    _owners[id(variable._state)] = variable
    for note in on_creation:
        note(variable)


hooks.after_initializing.append(_note_owner)
