"""What all of the public ops have in common."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from steppe import _tensorflow, _tree
from steppe._strings import holds_strings
from steppe.tf import _fallback, _string_ops
from steppe.tf._conversion import operands, tensor
from steppe.tf._open_tapes import OPEN_TAPES
from steppe.tf._spectrum import Spectrum
from steppe.tf._tensor import adopt
from steppe.tf.dtypes import DType

R = TypeVar("R")

_tensorflows_op = functools.cache(_fallback.tensorflows_op)


class ForTensorFlow(Exception):
    """Raised by an op for arguments that it leaves to the real TensorFlow."""


def op(fn: Callable[..., R]) -> Callable[..., R]:
    """Makes `fn` a public op: it takes an ignored `name`, and its results are `TfTensor`s.

    The call goes to TensorFlow's own op while TensorFlow traces a graph, and for values that
    steppe's tensors cannot hold.
    """

    @functools.wraps(fn)
    def named(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        if _fallback.in_graph():
            return _tensorflows_op(named)(*args, **kwargs)
        made: R
        try:
            made = adopt(fn(*args, **kwargs))
            if OPEN_TAPES.implicit is not None:
                OPEN_TAPES.implicit.follow(made)
            return made
        except ForTensorFlow:
            pass
        except (TypeError, ValueError) as error:
            leaves = _tree.flatten((args, kwargs))[0]
            if not any(map(_is_tensorflows_alone, leaves)):
                if isinstance(error, ValueError) or not _has_strings(named.__name__, args, kwargs):
                    raise
                if named.__name__ in _string_ops.NAMES:
                    result = _string_ops.applied(fn, named.__name__, args, kwargs)
                    if result is not NotImplemented:
                        return adopt(result)
        return _tensorflows_op(named)(*args, **kwargs)

    return named


def _is_tensorflows_alone(x: Any) -> bool:
    """Whether only TensorFlow can hold `x`, as for a ragged, sparse or complex tensor."""
    if type(x) is Spectrum:
        return True
    return _tensorflow.owns(x) and not _fallback.is_dense(x) and not hasattr(x, "assign")


def _has_strings(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether a call has string data. To most ops, a `str` is only an option, such as a padding."""
    dtypes = [kwargs.get("dtype"), *args[1:]]
    options = {"dtype", "out_type"}
    data = args[:1] if name in _string_ops.CONVERTING else args
    leaves = _tree.flatten((data, [x for key, x in kwargs.items() if key not in options]))[0]
    return any(isinstance(x, str) and x == "string" for x in dtypes) or any(
        name in _string_ops.NAMES and not isinstance(x, DType)
        if isinstance(x, str)
        else holds_strings(x)
        for x in leaves
    )


def unary(fn: Callable[..., R]) -> Callable[..., R]:
    """The op that applies `fn` to its argument `x` as a tensor."""
    return op(lambda x: fn(tensor(x)))


def binary(fn: Callable[..., R]) -> Callable[..., R]:
    """The op that applies `fn` to its arguments `x` and `y` as tensors of one dtype."""
    return op(lambda x, y: fn(*operands(x, y)))


def name_ops(module: dict[str, Any]) -> None:
    """Names the ops that a factory made for a module."""
    for name, value in module.items():
        if "<locals>" in getattr(value, "__qualname__", "") and name[0] != "_":
            value.__name__ = value.__qualname__ = name
