"""The product of a sparse matrix, which graph networks differentiate. The rest is TensorFlow's."""

from typing import Any

import steppe.numpy as xp
from steppe import Tensor
from steppe.tf._conversion import tensor
from steppe.tf._indexing import take
from steppe.tf._missing import module_getattr
from steppe.tf._op import op

__getattr__ = module_getattr(__name__)


@op
def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False
) -> Tensor:
    """Either operand may be the sparse one."""
    if not hasattr(sp_a, "dense_shape"):
        return xp.transpose(sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a))
    order = slice(None, None, -1 if adjoint_a else 1)
    count, depth = tensor(sp_a.dense_shape).tolist()[order]
    places, x = tensor(sp_a.indices)[:, order], tensor(b).T if adjoint_b else tensor(b)
    if x.ndim != 2 or x.shape[0] != depth:
        raise ValueError(f"sparse_dense_matmul: cannot multiply {(count, depth)} by {x.shape}")
    terms = take(x, places[:, 1], 0, 0, "sparse_dense_matmul") * tensor(sp_a.values)[:, None]
    return xp.segment_sum(terms, places[:, 0], count)
