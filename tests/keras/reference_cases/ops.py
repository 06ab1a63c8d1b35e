"""`keras.ops`: values, shapes and dtypes."""

from functools import partial

import numpy as np
from keras import ops

from .common import integers, normal, results_and_gradients, to_numpy, traced, uniform

UNARY = """abs negative sign trunc round floor ceil sqrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan arctan sinh cosh tanh arcsinh square isnan isinf isfinite logical_not copy sum
    prod mean var std max min all any argmax argmin argsort sort cumsum count_nonzero ravel
    transpose flip diag diagonal trace tril triu zeros_like ones_like logsumexp"""
BINARY = """add subtract multiply divide divide_no_nan floor_divide mod power maximum minimum
    arctan2 hypot logaddexp equal not_equal less less_equal greater greater_equal isclose
    logical_and logical_or logical_xor append outer"""
BITWISE = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"


def evaluate(function):
    """On positive floats and integers of one shape."""
    return to_numpy(traced(function)(3 * uniform(3, 4), 1 + integers(4, 3, 4)))


def unary(x, n):
    return {name: [getattr(ops, name)(v) for v in (x, n)] for name in UNARY.split()}


def binary(x, n):
    pairs = [(x, x[::-1]), (x, n), (n, n[::-1]), (x, 2)]
    return {name: [getattr(ops, name)(*pair) for pair in pairs] for name in BINARY.split()}


def bitwise(x, n):
    return [ops.bitwise_not(n), *(getattr(ops, name)(n, n[::-1]) for name in BITWISE.split())]


def promotion(x, n):
    small, half = ops.cast(n, "uint8"), ops.cast(n, "float16")
    pairs = [(small, 1), (small, n), (small, 0.5), (half, n), (half, 0.5), (half, x), (n > 2, 1)]
    return [ops.add(*pair) for pair in pairs], ops.sum(small), ops.mean(n > 2), ops.stack([x, n])


def creation(x, n):
    return [
        ops.arange(5),
        ops.arange(1, 2, 0.25),
        ops.linspace(0.0, 1.0, 5, endpoint=False),
        ops.full((2, 3), 1.5),
        ops.full_like(n, 7),
        ops.eye(3, 4, 1),
        ops.identity(2),
        ops.tri(3, 4, -1),
        ops.array([[1, 2], [3, 4]]),
        ops.array([x[0, 0], 2.0]),
        ops.array(np.arange(3.0)),
        ops.one_hot(n, 4, axis=1),
        ops.multi_hot(n, 5),
    ]


def rearranging(x, n):
    return [
        ops.reshape(x, (2, -1)),
        ops.squeeze(ops.expand_dims(x, (0, 2)), 0),
        ops.moveaxis(x[None], 0, -1),
        ops.swapaxes(x, 0, 1),
        ops.broadcast_to(x, (2, 3, 4)),
        ops.roll(x, 1, axis=1),
        ops.tile(x, (2, 1)),
        ops.repeat(x, 2, axis=0),
        ops.split(x, 2, axis=1),
        ops.split(x, [1, 2]),
        ops.unstack(x, axis=1),
        ops.pad(x, [(1, 0), (0, 2)], constant_values=3),
        ops.pad(x, [(1, 1), (2, 0)], mode="reflect"),
    ]


def indexing(x, n):
    places = ops.stack([n[0] % 3, ops.arange(4)], axis=1)
    return [
        ops.take(x, n - 1, axis=1),
        ops.take_along_axis(x, n - 1, axis=1),
        ops.where(n > 2, x, 0),
        ops.clip(x, 1, 2),
        ops.slice(x, (1, n[0, 0] % 2), (2, 2)),
        ops.slice_update(x, (1, 1), x[:2, :2]),
        ops.scatter(places, x[0], (3, 4)),
        ops.scatter_update(x, places, x[0]),
        ops.segment_sum(x, n[:, 0] % 2, 2),
        ops.segment_max(x, ops.array([1, 0, 1]), 2),
        tuple(ops.top_k(x, 2)),
        ops.in_top_k(n[:, 0] - 1, x, 2),
        ops.max(x, axis=0, initial=2.0),
    ]


def products(x, n):
    square = x @ ops.transpose(x) + ops.eye(3)
    return [
        ops.dot(x, ops.transpose(n)),
        ops.tensordot(x, x, 2),
        ops.einsum("ij,kj->ik", x, x),
        ops.rsqrt(x) * ops.erf(x),
        ops.norm(x, axis=1),
        ops.norm(x, ord=1),
        [tuple(ops.qr(matrix)) for matrix in (x, ops.transpose(x), ops.stack([square, -square]))],
        tuple(ops.qr(ops.transpose(x), "complete")),
    ]


def control_flow(x, n):
    return [
        ops.cond(x[0, 0] > 1, lambda: {"y": x}, lambda: {"y": -x}),
        ops.switch(n[0, 0], [ops.sin, ops.cos, ops.exp], x),
        ops.scan(lambda total, row: (total + row, total * row), x[0], x, reverse=True),
        ops.map(ops.cumsum, x),
        ops.vectorized_map(lambda pair: pair[0] * ops.sum(pair[1]), [x, x]),
        ops.fori_loop(1, 4, lambda i, y: ops.add(y * 0.5, i), x),
    ]


def custom_gradient():
    @ops.custom_gradient
    def rounded(x):
        return ops.round(x), lambda upstream: 2 * upstream

    return results_and_gradients(lambda x: rounded(x) + x * ops.stop_gradient(x), [normal(5)])


GROUPS = (
    unary,
    binary,
    bitwise,
    promotion,
    creation,
    rearranging,
    indexing,
    products,
    control_flow,
)
CASES = {group.__name__: partial(evaluate, group) for group in GROUPS} | {
    "custom_gradient": custom_gradient
}
