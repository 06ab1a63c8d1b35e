"""Takes arguments by TensorFlow Probability's rules, and gives results as TensorFlow's tensors."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Self

import numpy as np

import steppe.numpy as xp
from steppe import Tensor, _tree
from steppe.tf._conversion import is_tensor, tensor
from steppe.tf._tensor import adopt
from steppe.tf.dtypes import DType, as_dtype, float32

Shape = tuple[int, ...]


def refusing(module: str) -> Callable[[str], NoReturn]:
    """Makes a module's `__getattr__`, which says what this package has."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(
            f"{module} has no {name!r}. It has TensorFlow Probability's samplers and their "
            "usual distributions and bijectors: see docs/tensorflow-probability.md."
        )

    return refuse


def public(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the results TensorFlow's operators, and adds the `name` argument, which is ignored."""

    @functools.wraps(fn)
    def named(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        return adopt(fn(*args, **kwargs))

    return named


def float_dtype(*values: Any) -> DType:
    """The dtype of the first float tensor, or else of the first float array, or else float32."""
    leaves = _tree.flatten(values)[0]
    typed = [*filter(is_tensor, leaves), *(x for x in leaves if hasattr(x, "__array__"))]
    dtypes = (x.dtype for x in typed if hasattr(x, "dtype") and not getattr(x, "is_weak", False))
    return next((d for d in map(as_dtype, dtypes) if d.is_floating), float32)


def floats(value: Any, dtype: Any = None) -> Tensor:
    dtype = float_dtype(value) if dtype is None else dtype
    converted = tensor(value, dtype)
    return converted if converted.dtype == dtype else xp.astype(converted, dtype)


def parameter(value: Any, dtype: Any) -> Any:
    """Converts a distribution's parameter. A variable is kept, so that each use reads it afresh."""
    if value is None or (is_tensor(value) and not isinstance(value, Tensor)):
        return value
    return adopt(floats(value, dtype))


def lengths(value: Any) -> Shape:
    """A shape, or an integer that stands for one axis, as a tuple."""
    items = value if isinstance(value, list | tuple) else np.ravel(np.asarray(value)).tolist()
    return tuple(map(operator.index, items))


def broadcast_shape(shapes: Iterable[Any]) -> Shape:
    return tuple(np.broadcast_shapes(*map(tuple, shapes)))


def sum_last(x: Tensor, count: int) -> Tensor:
    return xp.sum(x, tuple(range(-count, 0))) if count > 0 else x


def diagonal_of(matrices: Any) -> Tensor:
    return xp.diagonal(matrices, 0, -2, -1)


def parts_of(nest: Any) -> list[Any]:
    """The leaves in TensorFlow's order, which sorts a dict by its keys."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | tuple):
        return [part for child in nest for part in parts_of(child)]
    return [nest]


def nested_like(model: Any, parts: Iterable[Any]) -> Any:
    """The inverse of `parts_of`."""
    parts = iter(parts)
    if isinstance(model, dict):
        values = {key: nested_like(model[key], parts) for key in sorted(model)}
        return _tree.rebuildable_type(model)((key, values[key]) for key in model)
    if isinstance(model, list | tuple):
        items = [nested_like(child, parts) for child in model]
        return type(model)(*items) if hasattr(model, "_fields") else type(model)(items)
    return next(parts)


class Copyable:
    """Remembers its constructor's arguments, for `parameters` and `copy`."""

    _given: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        made._given = args, kwargs
        return made

    @property
    def parameters(self) -> dict[str, Any]:
        args, kwargs = self._given
        bound = inspect.signature(type(self).__init__).bind(self, *args, **kwargs)
        bound.apply_defaults()
        named = dict(list(bound.arguments.items())[1:])
        rest = zip(
            ("validate_args", "allow_nan_stats", "name"), named.pop("rest", ()), strict=False
        )
        options = named.pop("options", {})
        return {**named, **dict(rest), **options}

    def copy(self, **overrides: Any) -> Self:
        return type(self)(**{**self.parameters, **overrides})
