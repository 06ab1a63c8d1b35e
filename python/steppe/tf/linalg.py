"""Products, norms and decompositions."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import steppe
import steppe.numpy as xp
from steppe import Tensor
from steppe._products import product
from steppe.numpy import linalg
from steppe.tf._checks import with_check
from steppe.tf._conversion import operands, tensor
from steppe.tf._creation import eye as eye
from steppe.tf._missing import module_getattr
from steppe.tf._op import name_ops, op
from steppe.tf.dtypes import as_dtype
from steppe.tf.math import l2_normalize as l2_normalize

__getattr__ = module_getattr(__name__)

# Some of TensorFlow's arguments are called `tensor`.
_tensor = tensor


def _transposed(x: Tensor, turn: bool) -> Tensor:
    return xp.swapaxes(x, -1, -2) if turn else x


@op
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
) -> Tensor:
    a, b = operands(a, b)
    if min(a.ndim, b.ndim) < 2:
        raise ValueError(f"matmul: takes matrices, not the shapes {a.shape} and {b.shape}")
    return product(
        xp.matmul,
        _transposed(a, transpose_a or adjoint_a),
        _transposed(b, transpose_b or adjoint_b),
    )


@op
def matvec(a: Any, b: Any, transpose_a: bool = False, adjoint_a: bool = False) -> Tensor:
    a, b = operands(a, b)
    return matmul(a, b[..., None], transpose_a or adjoint_a)[..., 0]


@op
def einsum(equation: str, *inputs: Any, optimize: str = "greedy") -> Tensor:
    return product(functools.partial(xp.einsum, equation), *operands(*inputs))


@op
def tensordot(a: Any, b: Any, axes: Any) -> Tensor:
    return product(lambda a, b: xp.tensordot(a, b, axes), *operands(a, b))


@op
def matrix_transpose(a: Any, *, conjugate: bool = False) -> Tensor:
    return _transposed(tensor(a), True)


@op
def norm(
    tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: bool | None = None
) -> Tensor:
    """Without an axis, the elements count as one vector."""
    x, order = _tensor(tensor), None if ord in ("euclidean", "fro") else ord
    if axis is not None:
        return linalg.norm(x, order, axis, bool(keepdims))
    return linalg.norm(x.ravel(), order).reshape([1] * x.ndim if keepdims else ())


@op
def global_norm(t_list: Sequence[Any]) -> Tensor:
    """A None counts as nothing."""
    squares = [xp.sum(xp.square(tensor(t))) for t in t_list if t is not None]
    return xp.sqrt(xp.sum(tensor(squares)))


@op
def trace(x: Any) -> Tensor:
    diagonal = diag_part(x)
    return xp.sum(diagonal, -1, diagonal.dtype)


@op
def diag(diagonal: Any, *, k: int = 0, padding_value: Any = 0) -> Tensor:
    x = tensor(diagonal)
    padding = xp.astype(tensor(padding_value, x.dtype), x.dtype)
    size, k = x.shape[-1] + abs(int(k)), int(k)
    rows = xp.pad(x, [*[(0, 0)] * (x.ndim - 1), (max(-k, 0), max(k, 0))])
    return xp.where(xp.eye(size, k=k, dtype="bool"), rows[..., None], padding)


@op
def diag_part(input: Any, *, k: int = 0) -> Tensor:
    return xp.diagonal(tensor(input), k, -2, -1)


@op
def band_part(input: Any, num_lower: Any, num_upper: Any) -> Tensor:
    """A negative number keeps that whole triangle."""
    x = tensor(input)
    x = x if num_lower < 0 else xp.triu(x, -int(num_lower))
    return x if num_upper < 0 else xp.tril(x, int(num_upper))


def _of_matrix(fn: Callable[[Tensor], Any]) -> Callable[..., Any]:
    return op(lambda input: fn(tensor(input)))


def _from_lower_triangle(x: Tensor) -> Tensor:
    return xp.add(xp.tril(x), _transposed(xp.tril(x, -1), True))


@op
def cholesky(input: Any) -> Tensor:
    """As TensorFlow's, it reads only the lower triangle, but has a symmetric gradient."""
    x = tensor(input)
    x = xp.where(xp.tril(xp.ones_like(x, "bool")) | xp.isfinite(x), x, 0)
    return linalg.cholesky(x + steppe.stop_gradient(_from_lower_triangle(x) - x))


det = _of_matrix(linalg.det)


class LogDeterminant(NamedTuple):
    sign: Tensor
    log_abs_determinant: Tensor


slogdet = _of_matrix(lambda x: LogDeterminant(*linalg.slogdet(x)))


def _solution(x: Tensor, name: str, *given: Tensor) -> Tensor:
    """`x`, with a check for a singular matrix: finite operands that give a non-finite result."""
    is_sound = xp.all(xp.isfinite(x))
    for operand in given:
        is_sound |= ~xp.all(xp.isfinite(operand))
    return with_check(x, is_sound, f"{name}: the matrix is not invertible")


@op
def logdet(matrix: Any) -> Tensor:
    return xp.multiply(xp.sum(xp.log(diag_part(cholesky(matrix))), -1), 2)


@op
def inv(input: Any, adjoint: bool = False) -> Tensor:
    x = tensor(input)
    return _solution(linalg.inv(_transposed(x, adjoint)), "inv", x)


@op
def pinv(a: Any, rcond: Any = None) -> Tensor:
    x = tensor(a)
    default = 10 * max(x.shape[-2:]) * as_dtype(x.dtype).epsilon
    return linalg.pinv(x, default if rcond is None else rcond)


@op
def solve(matrix: Any, rhs: Any, adjoint: bool = False) -> Tensor:
    a, b = operands(matrix, rhs)
    return _solution(linalg.solve(_transposed(a, adjoint), b), "solve", a, b)


@op
def triangular_solve(matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False) -> Tensor:
    a, b = operands(matrix, rhs)
    return linalg.solve_triangular(_transposed(a, adjoint), b, lower != adjoint)


@op
def cholesky_solve(chol: Any, rhs: Any) -> Tensor:
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


@op
def eigh(tensor: Any) -> tuple[Tensor, Tensor]:
    return linalg.eigh(_from_lower_triangle(_tensor(tensor)))


@op
def eigvalsh(tensor: Any) -> Tensor:
    return eigh(tensor)[0]


class Qr(NamedTuple):
    q: Tensor
    r: Tensor


@op
def qr(input: Any, full_matrices: bool = False) -> Qr:
    return Qr(*linalg.qr(tensor(input), "complete" if full_matrices else "reduced"))


@op
def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """Gives (s, u, v), where NumPy gives (u, s, v transposed)."""
    u, s, vh = linalg.svd(_tensor(tensor), full_matrices)
    return (s, u, _transposed(vh, True)) if compute_uv else s


@op
def adjoint(matrix: Any) -> Tensor:
    return matrix_transpose(matrix)


@op
def cross(a: Any, b: Any) -> Tensor:
    a, b = operands(a, b)
    return xp.cross(a, b)


@op
def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None) -> tuple[Tensor, Tensor]:
    length = norm(x := _tensor(tensor), ord, axis, keepdims=True)
    return xp.divide(x, length), length


@op
def set_diag(input: Any, diagonal: Any) -> Tensor:
    x, values = operands(input, diagonal)
    rows, columns = x.shape[-2:]
    values = xp.pad(values, [*[(0, 0)] * (x.ndim - 2), (0, max(rows - columns, 0))])
    return xp.where(xp.eye(rows, columns, dtype="bool"), values[..., None], x)


@op
def tensor_diag(diagonal: Any) -> Tensor:
    x = tensor(diagonal)
    return diag(x.ravel()).reshape(*x.shape, *x.shape)


@op
def tensor_diag_part(input: Any) -> Tensor:
    x = tensor(input)
    half = x.shape[: x.ndim // 2]
    return diag_part(x.reshape(math.prod(half), -1)).reshape(half)


@op
def lstsq(matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True) -> Tensor:
    """If `fast`, it solves the normal equations, which need a matrix of full rank."""
    a, b = operands(matrix, rhs)
    if not fast:
        return xp.matmul(linalg.pinv(a), b)
    a_t, is_tall = _transposed(a, True), a.shape[-2] >= a.shape[-1]
    gram = a_t @ a if is_tall else a @ a_t
    gram += xp.eye(gram.shape[-1], dtype=a.dtype) * tensor(l2_regularizer, a.dtype)
    return solve(gram, a_t @ b) if is_tall else xp.matmul(a_t, solve(gram, b))


@op
def matrix_rank(a: Any, tol: Any = None) -> Tensor:
    return xp.astype(linalg.matrix_rank(tensor(a), tol), "int32")


@op
def expm(input: Any) -> Tensor:
    """The matrix exponential, by scaling and squaring a Taylor series."""
    x = tensor(input)
    size = xp.max(xp.sum(xp.abs(steppe.stop_gradient(x)), -1), -1)[..., None, None]
    halvings = xp.where(xp.isfinite(size), xp.maximum(xp.ceil(xp.log2(size)), 0), 0)
    small, unit = x * xp.exp2(-halvings), xp.eye(x.shape[-1], dtype=x.dtype)
    total = xp.broadcast_to(unit, x.shape)
    for order in range(18 if x.dtype == "float64" else 11, 0, -1):
        total = unit + small @ total / order
    squared: Tensor = steppe.fori_loop(
        0,
        xp.astype(xp.max(halvings), "int32"),
        lambda i, y: xp.where(i < halvings, y @ y, y),
        total,
    )
    return squared


name_ops(globals())
