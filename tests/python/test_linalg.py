import numpy as np
import pytest

import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, assert_same, sample


def operands(*shapes, dtype="float64"):
    return [sample(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    "shapes",
    [
        [(3,), (3,)],
        [(2, 3), (3,)],
        [(3,), (2, 3, 4)],
        [(5, 2, 3), (3, 4)],
        [(2, 3), (5, 3, 4)],
        [(5, 2, 3), (5, 3, 4)],
        [(2, 1, 2, 3), (1, 5, 3, 4)],
        [(2, 0), (0, 4)],
    ],
)
def test_matmul_and_dot(shapes):
    assert_like_numpy(lambda m, a, b: [a @ b, m.dot(a, b), m.outer(a, b)], *operands(*shapes))
    assert_like_numpy(lambda m, a, b: a @ b, *operands(*shapes, dtype="int32"))
    assert_gradients(xp.matmul, *operands(*shapes))


def test_tensordot():
    assert_like_numpy(
        lambda m, a, b: [m.tensordot(a, b, axes) for axes in (0, 2, (1, 0), ([0, -1], [2, 1]))],
        *operands((2, 3, 4), (3, 4, 2)),
    )


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii,i->i", [(3, 3, 3), (3,)]),
        ("i,j->ji", [(2,), (3,)]),
        (",i->i", [(), (3,)]),
        ("ij,ij->", [(2, 3), (2, 3)]),
        ("ij,ij->i", [(2, 1), (2, 3)]),
        ("ij, kl -> il", [(2, 3), (4, 2)]),
        ("abc,cde->abde", [(2, 3, 4), (4, 2, 3)]),
        ("aecd,abcd->acbe", [(2, 3, 2, 4), (2, 5, 2, 4)]),
        ("...ij,...jk", [(2, 1, 2, 3), (4, 3, 2)]),
        ("i...,i->...", [(3, 2, 2), (3,)]),
        ("ij,kl,jk,l->i", [(2, 3), (4, 5), (3, 4), (5,)]),
        ("bi,bi,bi->b", [(2, 3), (2, 3), (2, 3)]),
    ],
)
def test_einsum(subscripts, shapes):
    assert_like_numpy(lambda m, *xs: m.einsum(subscripts, *xs), *operands(*shapes))
    assert_gradients(lambda *xs: xp.einsum(subscripts, *xs), *operands(*shapes))


def test_norms():
    assert_like_numpy(
        lambda m, x: [
            m.linalg.norm(x),
            *(m.linalg.norm(x, p, 1) for p in (None, 0, 1, 2, 3, -1.5, np.inf, -np.inf)),
            *(m.linalg.norm(x, p, (2, 0), True) for p in ("fro", 1, -1, np.inf, -np.inf)),
        ],
        sample(2, 3, 4),
    )


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 4, 4), (3, 0)])
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr(shape, mode):
    assert_like_numpy(lambda m, x: m.linalg.qr(x, mode), sample(*shape))


def test_qr_of_a_singular_matrix_and_its_gradient():
    assert_same(xp.matmul(*xp.linalg.qr(np.zeros((3, 2)))), np.zeros((3, 2)))
    assert_gradients(lambda x: xp.concatenate(xp.linalg.qr(x)), sample(4, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x @ xp.ones((4, 5)), r"matmul: shapes \(2, 3\) and \(4, 5\) do not fit"),
        (lambda x: xp.ones((2, 1, 1)) @ xp.ones((3, 1, 1)), r"matmul: shapes \(2, 1, 1\)"),
        (lambda x: xp.dot(x, x), r"dot: shapes \(2, 3\) and \(2, 3\)"),
        (lambda x: xp.einsum("ij,jk", x, x), "einsum: .* 'j' has lengths 3 and 2"),
        (lambda x: xp.einsum("ijk", x), r"einsum: subscripts 'ijk' do not fit shape \(2, 3\)"),
        (lambda x: xp.einsum("ij->k", x), "einsum: label 'k'"),
        (lambda x: xp.einsum("ij,j", x), "einsum: .* names 2 operands"),
        (lambda x: xp.einsum("i$", x), "einsum: .* only letters"),
        (lambda x: xp.linalg.norm(x, 3), "norm: .* not 3"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(xp.ones((2, 3)))


@pytest.mark.parametrize("terms", [1024, 1025, 140_000])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_products_of_widened_bytes_are_exact(dtype, terms):
    a = np.full((2, terms), 127 if dtype == "int8" else 255, dtype)
    a[0], a[1, 0] = np.iinfo(dtype).min, 2
    wide, expected = xp.array(a).astype("int32"), a.astype("int32") @ a.T.astype("int32")
    assert_same(wide @ wide.T, expected)
    assert_same(xp.einsum("ik,jk->ij", wide, wide), expected)
