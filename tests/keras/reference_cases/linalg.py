"""Linear algebra, Fourier transforms, special functions and loops: values and gradients."""

from functools import partial

import keras
from keras import ops

from .common import normal, results_and_gradients, uniform


def solvers(x, b):
    definite = x @ ops.swapaxes(x, -1, -2) + ops.eye(3)
    factor = ops.cholesky(definite, upper=True)
    return [
        factor,
        ops.cholesky_inverse(factor[0], upper=True),
        ops.solve(definite, b),
        ops.solve_triangular(definite, b[..., 0], lower=True),
        ops.inv(definite),
        ops.det(x[..., :3]),
        ops.logdet(definite),
        ops.lu_factor(x)[0],
    ]


def spectra(x, b):
    """Squaring hides the vectors' signs, which differ."""
    return [
        [ops.square(part) for part in (*ops.eigh(x[..., :3]), *ops.svd(x, full_matrices=False))],
        [ops.norm(x, order, (1, 2)) for order in (2, -2, "nuc")],
        ops.linalg.pinv(x),
        ops.lstsq(x[0], b[0]),
        ops.cdist(x, x[:, :2] + 1),
    ]


def signals(x, b):
    spectrum = ops.stft(ops.ravel(x), 6, 2, 8, "hamming")
    return [
        [transform((x, ops.flip(x))) for transform in (ops.fft, ops.fft2, ops.ifft2, ops.irfft)],
        ops.rfft(b, 5),
        ops.extract_sequences(x, 2, 2),
        spectrum,
        ops.istft(spectrum, 6, 2, 8, window="hamming")[2:-2],
    ]


def special(x, b):
    ids = ops.array([2, 0, 2])
    results = [ops.erfc(x), ops.erfinv(b), ops.segment_min(x[0], ids, 3)[::2]]
    if hasattr(ops, "lgamma"):
        results += [
            ops.lgamma(x),
            ops.gammainc(b, b[::-1] * 2),
            ops.linalg.matrix_power(x[..., :3], 3),
        ]
    return results


def loops(x, b):
    return [
        ops.associative_scan(ops.matmul, ops.concatenate([x[..., :3], x[..., 1:]]), reverse=True),
        ops.fori_loop(1, 4, lambda i, y: ops.sin(y * i), x),
        ops.vectorized_map(lambda pair: ops.transpose(pair[0]) @ pair[1], (x, b)),
        ops.jvp(lambda y: ops.softmax(y) * y, [x], [ops.flip(x)]),
        ops.while_loop(
            lambda y, i: ops.sum(y) < 99, lambda y, i: (y * 2, i + 1), (ops.stop_gradient(b), 0)
        ),
    ]


def evaluate(group):
    def flat(x, b):
        return keras.tree.flatten(group(x, b))

    return results_and_gradients(flat, [normal(2, 3, 4), uniform(2, 3, 2)])


CASES = {
    group.__name__: partial(evaluate, group)
    for group in (solvers, spectra, signals, special, loops)
}
