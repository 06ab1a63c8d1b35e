"""`tf.gradients`, which needs no tape from its caller. The function runs under an implicit one."""

import contextlib
from collections.abc import Iterator
from typing import Any

from steppe import TraceError, _engine, _tree
from steppe._overriding import overriding
from steppe._untraced import SetUpNeeded
from steppe.tf._conversion import is_tensor, tensor
from steppe.tf._op import op
from steppe.tf._open_tapes import OPEN_TAPES
from steppe.tf._tape import GradientTape
from steppe.tf.dtypes import as_dtype

__all__ = ["gradients", "hessians"]

_INSTEAD = "Compute the result under a `tf.GradientTape`, and ask that."


class TapeNeeded(SetUpNeeded):
    """Ends a call of a `tf.function`, which is to start again under a tape."""


class Taping:
    """Whether a function's calls run under an implicit tape. They do once one has needed it."""

    is_needed = False

    @contextlib.contextmanager
    def call(self, arguments: Any) -> Iterator[None]:
        tape = _ImplicitTape() if self.is_needed else None
        implicit = tape or OPEN_TAPES.implicit
        with (
            overriding(OPEN_TAPES, taping=self, implicit=implicit),
            tape or contextlib.nullcontext(),
        ):
            if tape is not None:
                tape.follow(arguments)
            yield


class _ImplicitTape(GradientTape):
    def __init__(self) -> None:
        super().__init__(persistent=True)
        self.body = _engine.current_body()

    def follow(self, nest: Any) -> None:
        if self.body == _engine.current_body():
            self.watch([x for x in _tree.flatten(nest)[0] if is_tensor(x)])


def _tape_for(name: str, sources: list[Any]) -> GradientTape:
    if (taping := OPEN_TAPES.taping) is None:
        raise RuntimeError(f"tf.{name} works only inside a `tf.function`. {_INSTEAD}")
    if not taping.is_needed:
        taping.is_needed = True
        raise TapeNeeded(f"{name}: the function has no tape yet")
    tape: _ImplicitTape = OPEN_TAPES.implicit
    if tape.body != _engine.current_body():
        raise TraceError(f"{name}: cannot see into a traced branch or loop")
    for x in map(tensor, sources):
        if as_dtype(x.dtype).is_floating and not _engine.needs_gradient(x):
            raise ValueError(
                f"tf.{name}: a source is neither a trainable variable, nor an argument of the "
                f"`tf.function`, nor made in it. {_INSTEAD}"
            )
    return tape


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


@op
def gradients(
    ys: Any, xs: Any, grad_ys: Any = None, *, unconnected_gradients: str = "NONE"
) -> list[Any]:
    sources, weights = _listed(xs), None if grad_ys is None else _listed(grad_ys)
    tape, targets = _tape_for("gradients", sources), [*map(tensor, _listed(ys))]
    return list(tape.gradient(targets, sources, weights, unconnected_gradients.lower()))


@op
def hessians(ys: Any, xs: Any) -> list[Any]:
    tape = _tape_for("hessians", sources := _listed(xs))
    slopes = gradients(ys, sources)
    return [tape.jacobian(*pair, "zero") for pair in zip(slopes, sources, strict=True)]
