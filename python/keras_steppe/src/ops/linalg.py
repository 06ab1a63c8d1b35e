"""Keras's `linalg` ops."""

from collections.abc import Callable
from typing import Any

import steppe
import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor, promote, to_float
from keras_steppe.src.operators import keras_promotion
from keras_steppe.src.ops.control import tensors_of
from steppe import Tensor
from steppe._traces.strictness import refuse_for_eager_code


def cholesky_inverse(x: Any, upper: bool = False) -> Tensor:
    return xp.linalg.cholesky_inverse(to_float(x), upper)


def det(x: Any) -> Tensor:
    return xp.linalg.det(to_float(x))


def inv(x: Any) -> Tensor:
    return xp.linalg.inv(to_float(x))


def lstsq(a: Any, b: Any, rcond: Any = None) -> Tensor:
    a, b = promote(a, b, at_least=float)
    return xp.linalg.lstsq(a, b, rcond)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    return xp.linalg.norm(to_float(x), ord, axis, keepdims)


def pinv(x: Any, rcond: Any = None) -> Tensor:
    return xp.linalg.pinv(to_float(x), rcond)


def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return xp.linalg.svd(to_float(x), full_matrices, compute_uv)


def cholesky(x: Any, upper: bool = False) -> Tensor:
    """Inside a trace, a matrix that is not positive definite gives NaN."""
    factor = xp.linalg.cholesky(to_float(x), upper)
    if _shows_nan(factor):
        raise ValueError("cholesky: the matrix is not positive definite.")
    return factor


def eig(x: Any) -> tuple[Tensor, Tensor]:
    """Inside a trace, a complex eigenvalue and its vector give NaN."""
    x = to_float(x)
    values, vectors = xp.linalg.eig(x)
    if _shows_nan(values) and xp.all(xp.isfinite(x)):
        raise ValueError(
            "eig: the matrix has complex eigenvalues, but steppe has no complex tensors."
        )
    return values, vectors


def eigh(x: Any) -> tuple[Tensor, Tensor]:
    return xp.linalg.eigh(to_float(x))


def lu_factor(x: Any) -> tuple[Tensor, Tensor]:
    return xp.linalg.lu_factor(to_float(x))


def qr(x: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: no mode {mode!r}. Expected one of {{'reduced', 'complete'}}.")
    return xp.linalg.qr(to_float(x), mode)


def slogdet(x: Any) -> tuple[Tensor, Tensor]:
    return xp.linalg.slogdet(to_float(x))


def matrix_power(x: Any, n: int) -> Tensor:
    return xp.linalg.matrix_power(to_float(x) if n < 0 else convert_to_tensor(x), n)


def matrix_rank(x: Any, tol: Any = None) -> Tensor:
    return xp.astype(xp.linalg.matrix_rank(to_float(x), tol), "int32")


def solve(a: Any, b: Any) -> Tensor:
    return _solved(xp.linalg.solve, a, b)


def solve_triangular(a: Any, b: Any, lower: bool = False) -> Tensor:
    return _solved(xp.linalg.solve_triangular, a, b, lower)


def jvp(fun: Callable[..., Any], primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    with keras_promotion():
        return steppe.jvp(fun, tensors_of(primals), tensors_of(tangents), has_aux)


def _solved(solver: Callable[..., Tensor], a: Any, b: Any, *options: Any) -> Tensor:
    """In Keras, `b` may also hold one vector for each matrix."""
    a, b = promote(a, b, at_least=float)
    if b.shape == a.shape[:-1]:
        return solver(a, b[..., None], *options)[..., 0]
    return solver(a, b, *options)


def _shows_nan(x: Tensor) -> bool:
    """Whether an eager result has a NaN. An automatic replay would skip this, so none is made."""
    refuse_for_eager_code()
    return not x.is_symbolic and bool(xp.any(xp.isnan(x)))
