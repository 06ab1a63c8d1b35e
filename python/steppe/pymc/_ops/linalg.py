"""Products, decompositions and solvers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.graph.basic import Apply

from steppe._control import cond, scan
from steppe._engine import Tensor, linalg, stop_gradient, xp
from steppe.pymc._evaluation import TranslationError, Value, is_traced, kinds, rule, tensor

# A design matrix with fewer columns than this is stored by columns, which made its product with a
# vector 2 to 3 times as fast.
_NARROW = 48
_BATCHED = set(
    "Dot Cholesky SolveTriangular CholeskySolve Solve MatrixInverse Det SLogDet "
    "Eigh Eigvalsh".split()
)


def takes_batches(op: Any) -> bool:
    """Whether its rule takes leading axes that broadcast."""
    return not _BATCHED.isdisjoint(kinds(op))


@rule("Dot BatchedDot")
def _product(node: Apply, a: Value, b: Value) -> Value:
    dtype = node.outputs[0].dtype
    if not is_traced(a) and a.ndim == 2 and a.shape[1] == b.size < min(len(a), _NARROW):
        a = tensor(a.T, dtype).T
    return xp.matmul(tensor(a, dtype), tensor(b, dtype))


@rule("Cholesky")
def _cholesky(node: Apply, a: Value) -> Value:
    return linalg.cholesky(_symmetric(a, node.op.lower), upper=not node.op.lower)


@rule("SolveTriangular")
def _solve_triangular(node: Apply, a: Value, b: Value) -> Value:
    if node.op.unit_diagonal:
        a = xp.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    return _solved(node, a, b, lambda a, b: linalg.solve_triangular(a, b, node.op.lower))


@rule("CholeskySolve")
def _solve_factored(node: Apply, factor: Value, b: Value) -> Value:
    def solve(lower: Tensor, b: Tensor) -> Tensor:
        return linalg.solve_triangular(_transposed(lower), linalg.solve_triangular(lower, b, True))

    return _solved(node, factor if node.op.lower else _transposed(factor), b, solve)


@rule("Solve")
def _solve(node: Apply, a: Value, b: Value) -> Value:
    if node.op.assume_a in ("sym", "her", "pos"):
        a = _symmetric(a, node.op.lower)
    elif node.op.assume_a == "tridiagonal":
        a = xp.triu(xp.tril(a, 1), -1)
    return _solved(node, a, b, linalg.solve)


@rule("MatrixInverse")
def _inverse(node: Apply, a: Value) -> Value:
    return linalg.inv(a)


@rule("MatrixPinv")
def _pseudo_inverse(node: Apply, a: Value) -> Value:
    return linalg.pinv(a, 1e-15)


@rule("TensorInv")
def _tensor_inverse(node: Apply, a: Value) -> Value:
    first, rest = a.shape[: node.op.ind], a.shape[node.op.ind :]
    return xp.reshape(linalg.inv(xp.reshape(a, (math.prod(first), -1))), rest + first)


@rule("Det")
def _determinant(node: Apply, a: Value) -> Value:
    return linalg.det(a)


@rule("SLogDet")
def _signed_log_determinant(node: Apply, a: Value) -> Value:
    return list(linalg.slogdet(a))


@rule("LogDet")
def _log_determinant(node: Apply, a: Value) -> Value:
    return linalg.slogdet(a)[1]


@rule("PosDefMatrix")
def _is_positive_definite(node: Apply, a: Value) -> Value:
    return xp.all(xp.isfinite(linalg.cholesky(a)), (-2, -1))


@rule("Eigh Eigvalsh")
def _eigen(node: Apply, a: Value, b: Value = None) -> Value:
    lower = node.op.lower if hasattr(node.op, "lower") else node.op.UPLO == "L"
    a = _symmetric(a, lower)
    if b is None:
        return list(linalg.eigh(a))[: len(node.outputs)]
    whitening = linalg.inv(linalg.cholesky(_symmetric(b, lower)))
    values, vectors = linalg.eigh(whitening @ a @ _transposed(whitening))
    return [values, _transposed(whitening) @ vectors][: len(node.outputs)]


@rule("SVD")
def _singular(node: Apply, a: Value) -> Value:
    return list(linalg.svd(a, node.op.full_matrices)) if node.op.compute_uv else linalg.svdvals(a)


@rule("QR")
def _qr(node: Apply, a: Value) -> Value:
    if node.op.pivoting or node.op.mode == "raw":
        raise TranslationError(f"steppe has no translation of the op {node.op}")
    factors = linalg.qr(a, "reduced" if node.op.mode == "economic" else "complete")
    return factors[1] if node.op.mode == "r" else list(factors)


@rule("LUFactor")
def _lu_factor(node: Apply, a: Value) -> Value:
    return list(linalg.lu_factor(a))


@rule("PivotToPermutations")
def _permutation(node: Apply, pivots: Value) -> Value:
    order = _order_of(pivots)
    return order if node.op.inverse else xp.argsort(order)


@rule("LU")
def _lu(node: Apply, a: Value) -> Value:
    packed, pivots = linalg.lu_factor(a)
    identity, rows = np.eye(len(a)), xp.argsort(_order_of(pivots))
    lower, upper = xp.tril(packed, -1) + identity, xp.triu(packed)
    if node.op.permute_l:
        return [lower[rows], upper]
    return [rows if node.op.p_indices else xp.take(identity, rows, 0), lower, upper]


@rule("BlockDiagonal")
def _block_diagonal(node: Apply, *blocks: Value) -> Value:
    ends = np.cumsum([block.shape[1] for block in blocks]).tolist()
    return xp.concatenate(
        [
            xp.pad(block, [(0, 0), (end - block.shape[1], ends[-1] - end)])
            for block, end in zip(blocks, ends, strict=True)
        ]
    )


@rule("SolveSylvester")
def _sylvester(node: Apply, a: Value, b: Value, q: Value) -> Value:
    system = xp.kron(a, np.eye(len(b))) + xp.kron(np.eye(len(a)), _transposed(b))
    return xp.reshape(linalg.solve(system, xp.ravel(q)), q.shape)


@rule("Expm")
def _exponential(node: Apply, a: Value) -> Value:
    """Scaling and squaring of a Taylor series, in a loop of fixed length."""
    terms, most_halvings = 18, 32
    halvings = xp.maximum(xp.ceil(xp.log2(stop_gradient(linalg.norm(a, 1)))), 0)
    a, result = a * xp.exp2(-halvings), xp.eye(len(a), dtype=a.dtype)
    for k in range(terms, 0, -1):
        result = np.eye(len(a), dtype=a.dtype) + a @ result / k

    def square(power: Tensor, i: Tensor) -> tuple[Tensor, None]:
        return cond(i < halvings, lambda: power @ power, lambda: power), None

    result, _ = scan(square, result, xp.arange(most_halvings))
    return xp.where(halvings > most_halvings, math.nan, result)


@rule("Sqrtm")
def _square_root(node: Apply, a: Value) -> Value:
    """Denman and Beavers's iteration."""

    def refine(pair: tuple[Tensor, Tensor], _: None) -> tuple[tuple[Tensor, Tensor], None]:
        root, inverse = pair
        return ((root + linalg.inv(inverse)) / 2, (inverse + linalg.inv(root)) / 2), None

    scale = stop_gradient(linalg.norm(a))
    (root, _), _ = scan(refine, (a / scale, xp.eye(len(a), dtype=a.dtype)), length=32)
    return root * xp.sqrt(scale)


def _transposed(a: Value) -> Tensor:
    return xp.swapaxes(a, -1, -2)


def _symmetric(a: Value, lower: bool) -> Tensor:
    """LAPACK reads one triangle, where the engine takes the mean of both."""
    below = np.tri(a.shape[-1], dtype=bool)
    return xp.where(below if lower else below.T, a, _transposed(a))


def _solved(node: Apply, a: Value, b: Value, solve: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    dtype, size = node.outputs[0].dtype, a.shape[-1]
    a, b = tensor(a, dtype), tensor(b, dtype)
    if node.op.b_ndim == 2:
        return solve(a, b)
    if a.size != size * size:
        return solve(a, b[..., None])[..., 0]
    # Vectors that share a matrix are the columns of one right-hand side.
    columns = solve(xp.reshape(a, (size, size)), xp.reshape(b, (-1, size)).T)
    return xp.reshape(columns.T, b.shape)


def _order_of(pivots: Tensor) -> Tensor:
    """The rows in the order that LAPACK's swaps leave."""
    places = xp.arange(len(pivots))

    def swap(order: Tensor, pair: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        i, j = pair
        return xp.where(places == i, order[j], xp.where(places == j, order[i], order)), None

    order: Tensor = scan(swap, places, (places, pivots))[0]
    return order
