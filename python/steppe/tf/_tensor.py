"""`TfTensor`: the tensors that steppe.tf returns, with TensorFlow's attributes and operators.

All other tensors keep NumPy's rules. So do these when steppe's or Keras's own code uses them.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self

import keras
import numpy as np

import steppe.numpy as xp
from steppe import Tensor, _engine, _tree
from steppe._products import product
from steppe._strings import StringTensor
from steppe.tf import _arithmetic, _induction, _python_loops
from steppe.tf._callers import is_library
from steppe.tf._conversion import for_division, is_tensor, operands
from steppe.tf._shape import shape_of
from steppe.tf.dtypes import as_dtype, string

_plain_shape: Callable[[Any], tuple[int, ...]] = vars(Tensor)["shape"].fget
plain_dtype: Callable[[Any], np.dtype[Any]] = vars(Tensor)["dtype"].fget


class TfTensor(Tensor):
    """A tensor that follows TensorFlow's rules. Its operators return `TfTensor`s too."""

    @property
    def shape(self) -> Any:
        lengths = _plain_shape(self)
        return lengths if is_library(sys._getframe(1)) else shape_of(lengths)

    @property
    def dtype(self) -> Any:
        dtype = plain_dtype(self)
        return dtype if is_library(sys._getframe(1)) else as_dtype(dtype)

    def numpy(self) -> Any:
        array = np.array(self)
        return array if is_library(sys._getframe(1)) else array[()]

    def set_shape(self, shape: Any) -> None:
        shape_of(_plain_shape(self)).assert_is_compatible_with(shape)

    def __getitem__(self, key: Any) -> Tensor:
        if is_library(sys._getframe(1)):
            return super().__getitem__(key)
        return subscript(self, key)

    def __iter__(self) -> Iterator[Tensor]:
        if is_library(frame := sys._getframe(1)):
            return super().__iter__()
        _python_loops.note_iteration(self, frame)
        return _python_loops.looping(map(TfTensor, super().__iter__()))

    def __bool__(self) -> bool:
        return _python_loops.tested(super().__bool__(), sys._getframe(1))

    def __copy__(self) -> Self:
        return type(self)(self)

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self)


class TfStrings(StringTensor):
    @property
    def shape(self) -> Any:
        return self._array.shape if is_library(sys._getframe(1)) else shape_of(self._array.shape)

    @property
    def dtype(self) -> Any:
        return string

    def get_shape(self) -> Any:
        return shape_of(self._array.shape)

    def set_shape(self, shape: Any) -> None:
        self.get_shape().assert_is_compatible_with(shape)

    def _verdicts(self, booleans: Any) -> Tensor:
        return TfTensor(booleans)


def adopt(nest: Any) -> Any:
    """Turns the tensors in a nest into `TfTensor`s, keeping attributes such as Keras's mask."""
    if isinstance(nest, Tensor):
        if isinstance(nest, TfTensor) or nest.is_weak:
            return nest
        clone = TfTensor(nest)
        vars(clone).update(vars(nest))
        return clone
    if not isinstance(nest, tuple | list | dict):
        return TfStrings(nest) if type(nest) is StringTensor else nest
    return _tree.replace_leaves(adopt, nest)


def subscript(x: Tensor, key: Any) -> Tensor:
    """`x[key]`. As in TensorFlow, a list of integers has one index for each axis."""
    if _engine.is_tracing():
        x, key = _induction.with_known_slices(x, key)
    is_per_axis = type(key) is list and not any(np.ndim(i) or type(i) is bool for i in key)
    return TfTensor(Tensor.__getitem__(x, tuple(key) if is_per_axis else key))


# Operators.

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor".split()
_COMPARISONS = "eq ne lt le gt ge".split()
BINARY_OPERATORS = [
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")),
    *(f"__{name}__" for name in _COMPARISONS),
]
# On two tensors of one dtype, these are the same in TensorFlow as in the engine.
_PLAIN_WHEN_ALIKE = "add sub mul matmul lt le gt ge".split()
_DIFFERENT = {"floordiv": _arithmetic.floordiv, "mod": _arithmetic.mod, "pow": _arithmetic.power}


def _plain(method: str) -> Callable[..., Any]:
    plain: Callable[..., Any] = getattr(Tensor, method)
    return functools.partial(product, plain) if "matmul" in method else plain


def operate(method: str, x: Tensor, other: Any) -> Any:
    """`x.method(other)` by TensorFlow's rules, or in a layer and the like by Keras's."""
    plain = _plain(method)
    if _engine.promotion_rule() is not None or not _is_operand(other):
        return adopt(plain(x, other))
    name = method.strip("_")
    reflected = name[0] == "r"
    name = name.removeprefix("r")
    dtype, is_typed = as_dtype(plain_dtype(x)), isinstance(other, np.generic)
    if dtype.is_integer and dtype.size < 8 and isinstance(other, float) and not is_typed:
        # TensorFlow refuses this. Working in float64 keeps the digits of such as `times - 1.7e9`.
        exact = operate(method, xp.astype(x, "float64"), other)
        return exact if name in _COMPARISONS else TfTensor(xp.astype(exact, "float32"))
    # A number is left as it is, so that a trace can tell it from data.
    if not (dtype.is_floating and isinstance(other, int | float) and not is_typed):
        x, other = operands(x, other)
        if name == "truediv":
            x, other = for_division([x, other])
    if name in ("eq", "ne") and not _broadcast(_plain_shape(x), np.shape(other)):
        return TfTensor(name == "ne")
    if name in _DIFFERENT:
        return TfTensor(_DIFFERENT[name](*((other, x) if reflected else (x, other))))
    return TfTensor(plain(x, other))


def _is_operand(x: Any) -> bool:
    if isinstance(x, keras.KerasTensor):
        return False
    return isinstance(x, int | float | list | tuple) or is_tensor(x) or hasattr(x, "__array__")


def _broadcast(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1], strict=False))


def _on_arrays(method: str, x: Any, y: Any) -> Any:
    return getattr(np.asarray(x), method)(y)


def _binary(method: str) -> Callable[[Tensor, Any], Any]:
    plain = _plain(method)
    is_plain_when_alike = method.strip("_").removeprefix("r") in _PLAIN_WHEN_ALIKE
    on_inductions = None
    if method.strip("_").removeprefix("r") in ("add", "sub", "mul"):
        on_inductions = functools.partial(_on_arrays, method)

    def call(x: Tensor, y: Any) -> Any:
        if is_library(sys._getframe(1)):
            return plain(x, y)
        if on_inductions and (_induction.is_tracked(x) or _induction.is_tracked(y)):
            _induction.follow(result := operate(method, x, y), on_inductions, x, y)
            return result
        if is_plain_when_alike and type(y) is TfTensor and plain_dtype(x) == plain_dtype(y):
            return TfTensor(plain(x, y))
        return operate(method, x, y)

    return call


def _unary(fn: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: fn(x) if is_library(sys._getframe(1)) else TfTensor(fn(x))


for _method in BINARY_OPERATORS:
    setattr(TfTensor, _method, _binary(_method))
for _method, _fn in {"neg": xp.negative, "abs": xp.abs, "invert": xp.invert}.items():
    setattr(TfTensor, f"__{_method}__", _unary(_fn))
