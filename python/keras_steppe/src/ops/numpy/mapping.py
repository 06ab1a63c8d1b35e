"""Applies a function of single elements, or of small blocks, across tensors."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from keras.src.backend.common.backend_utils import vectorize_impl

from keras_steppe.src.ops.core import vectorized_map

_Function = Callable[..., Any]


def vectorize(
    pyfunc: _Function, *, excluded: Collection[Any] | None = None, signature: str | None = None
) -> _Function:
    """The arguments at the positions in `excluded`, and all keywords, are passed on as they are."""

    @functools.wraps(pyfunc)
    def call(*args: Any, **kwargs: Any) -> Any:
        varying = [i not in (excluded or ()) for i in range(len(args))]
        body, operands = _bind_others(functools.partial(pyfunc, **kwargs), args, varying)
        return vectorize_impl(body, _over_first_axis, signature=signature)(*operands)

    return call


def _over_first_axis(function: _Function, axes: Sequence[int | None]) -> _Function:
    def call(*args: Any) -> Any:
        body, operands = _bind_others(function, args, [axis is not None for axis in axes])
        return vectorized_map(lambda rows: body(*rows), operands)

    return call


def _bind_others(
    function: _Function, args: Sequence[Any], varying: Sequence[bool]
) -> tuple[_Function, list[Any]]:
    """A function of the varying arguments alone, and those arguments."""

    def call(*values: Any) -> Any:
        given = iter(values)
        return function(*(next(given) if v else x for x, v in zip(args, varying, strict=True)))

    return call, [x for x, v in zip(args, varying, strict=True) if v]
