"""Tracks what NumPy computes from a value that needs a gradient, inside a layer or a loss.

Such a result may be logged, assigned or compared. It raises only if a gradient reaches it.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from steppe import _engine, _foreign, _tree
from steppe._engine import Tensor, xp

# NumPy's functions whose results have no gradient to lose.
_FLAT = frozenset(
    "zeros_like ones_like empty_like full_like sign floor ceil trunc rint round around fix".split()
)


class Computed(np.ndarray[Any, Any]):
    """Such a result. It acts as a plain array once the outermost layer or loss has returned."""

    source: _foreign.Source | None

    def __array_finalize__(self, parent: Any) -> None:
        self.source = getattr(parent, "source", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return _wrapped(array, context, return_scalar, self.source)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = _call(func, args, kwargs)
        return result if func.__name__ in _FLAT else _marked(result, self.source)

    def __getitem__(self, key: Any) -> Any:
        return _marked(np.asarray(self)[key], self.source)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __repr__(self) -> str:
        return repr(np.asarray(self)[()])

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    @property
    def __steppe_tensor__(self: Self) -> Callable[[], Tensor]:
        if not self.source:
            raise AttributeError("__steppe_tensor__")
        x, line = self.source[0]

        def refuse(cotangents: list[Tensor]) -> list[Tensor]:
            raise RuntimeError(
                _foreign.refusal(f"{line} hands a value that needs a gradient to NumPy")
            )

        return lambda: _engine.custom_gradient([x], [xp.asarray(np.asarray(self))], refuse)[0]


def _marked(result: Any, source: _foreign.Source | None) -> Any:
    if not source:
        return result
    if isinstance(result, tuple | list):
        return _tree.map_leaves(lambda leaf: _marked(leaf, source), result)
    is_plain = type(result) in (np.ndarray, Computed) or isinstance(result, np.generic)
    if not (is_plain and "float" in result.dtype.name):
        return result
    marked = np.asarray(result).view(Computed)
    marked.source = source
    return marked


def _wrapped(array: Any, context: Any, return_scalar: bool, source: _foreign.Source | None) -> Any:
    plain = np.asarray(array)
    is_flat = context is not None and context[0].__name__ in _FLAT
    return _marked(plain[()] if return_scalar else plain, None if is_flat else source)


def _call(func: Any, args: Any, kwargs: Any) -> Any:
    """Does what NumPy would without `__array_function__`."""
    return getattr(func, "_implementation", func)(*args, **kwargs)


def _array_function(self: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    before = _foreign.last_read()
    result = _call(func, args, kwargs)
    if _foreign.last_read() is before or func.__name__ in _FLAT:
        return result
    return _marked(result, _foreign.source_of_last_read())


def _array_wrap(self: Any) -> Callable[..., Any]:
    """A ufunc asks for this after it has read its operands."""
    if _foreign.last_read() is None or not _engine.needs_gradient(xp.asarray(self)):
        raise AttributeError("__array_wrap__")
    source = _foreign.source_of_last_read()
    return lambda array, context=None, scalar=False: _wrapped(array, context, scalar, source)


def follow(cls: Any) -> None:
    """Installs the NumPy hooks on a class of tensors or variables."""
    cls.__array_function__ = _array_function
    cls.__array_wrap__ = property(_array_wrap)
