"""Derivatives in forward mode."""

from typing import Any, Self

import steppe.numpy as xp
from steppe import _tree
from steppe.tf._conversion import tensor
from steppe.tf._missing import module_getattr
from steppe.tf._tape import GradientTape as GradientTape
from steppe.tf._tensor import adopt

__getattr__ = module_getattr(__name__)


class ForwardAccumulator:
    """Computes Jacobian-vector products, by differentiating a gradient for its cotangents."""

    def __init__(self, primals: Any, tangents: Any) -> None:
        self._primals, structure = _tree.flatten(primals)
        if len(self._primals) == 1 and not isinstance(primals, list | tuple | dict):
            self._tangents = [tangents]
        else:
            self._tangents = _tree.flatten_like(structure, tangents, "The tangents")
        self._tape = GradientTape(persistent=True, watch_accessed_variables=False)

    def __enter__(self) -> Self:
        self._tape.__enter__().watch(self._primals)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._tape.__exit__(*exception)

    def jvp(self, primals: Any, unconnected_gradients: str = "none") -> Any:
        results, structure = _tree.flatten(primals)
        weights = [xp.copy(xp.zeros_like(tensor(y))) for y in results]
        with GradientTape(watch_accessed_variables=False) as outer:
            outer.watch(weights)
            gradients = self._tape.gradient(results, self._primals, weights, "zero")
        tangents = [tensor(x, g.dtype) for x, g in zip(self._tangents, gradients, strict=True)]
        products = outer.gradient(gradients, weights, tangents, unconnected_gradients)
        return adopt(_tree.unflatten(structure, products))
