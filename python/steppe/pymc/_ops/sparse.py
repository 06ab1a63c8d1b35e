"""Sparse matrices. A known one stays sparse in products. One with parameters is made dense."""

import numpy as np
from pytensor.graph.basic import Apply
from scipy.sparse import issparse

from steppe._engine import Tensor, xp
from steppe.pymc._evaluation import Value, known, rule


@rule("sparse.DenseFromSparse sparse.SparseFromDense sparse.Cast")
def _convert(node: Apply, x: Value) -> Value:
    return x


@rule("sparse.Transpose")
def _transpose(node: Apply, x: Value) -> Value:
    return x.T


@rule("sparse.SpSum")
def _sum(node: Apply, x: Value) -> Value:
    return xp.sum(x, node.op.axis)


@rule("sparse.AddSD sparse.AddSS sparse.AddSparseDense sparse.AddSparseSparse")
def _add(node: Apply, a: Value, b: Value) -> Value:
    return xp.add(_dense(a), _dense(b))


@rule(
    "sparse.SparseDenseMultiply sparse.SparseDenseVectorMultiply sparse.SparseSparseMultiply "
    "sparse.MultiplySparseDense sparse.MultiplySparseDenseVector sparse.MultiplySparseSparse"
)
def _multiply(node: Apply, a: Value, b: Value) -> Value:
    return xp.multiply(_dense(a), _dense(b))


@rule("sparse.CSM")
def _compressed(node: Apply, data: Value, indices: Value, starts: Value, shape: Value) -> Value:
    indices, starts, shape = (known(x, "a sparse pattern") for x in (indices, starts, shape))
    lines = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    places = [lines, indices] if node.op.format == "csr" else [indices, lines]
    return xp.scatter(np.stack(places, 1), data, shape.tolist())


@rule("sparse.Dot sparse.StructuredDot sparse.TrueDot")
def _product(node: Apply, a: Value, b: Value) -> Value:
    if issparse(a):
        return _sparse_times(a, b)
    return _sparse_times(b.T, a.T).T if issparse(b) else xp.matmul(a, b)


def _sparse_times(matrix: Value, x: Tensor) -> Tensor:
    entries = matrix.tocsr().tocoo()
    weights = entries.data.reshape(-1, *(1,) * (x.ndim - 1))
    return xp.segment_sum(xp.take(x, entries.col, 0) * weights, entries.row, matrix.shape[0])


def _dense(x: Value) -> Value:
    return x.toarray() if issparse(x) else x
