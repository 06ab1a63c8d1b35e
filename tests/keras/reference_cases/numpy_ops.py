"""The rarer functions of `keras.ops.numpy`, on traced operands, and their gradients."""

from keras import ops

from .common import integers, normal, results_and_gradients, to_numpy, traced

UNARY = """fabs cbrt sinc i0 deg2rad rad2deg real conj cumprod median ptp average nansum nanprod
    nanmean nanvar nanstd nanmax nanmin nanmedian nancumsum nancumprod corrcoef diff trapezoid
    fliplr flipud rot90 diagflat"""
BINARY = "fmod fmax fmin logaddexp2 inner vdot kron cross"
STEPWISE = "angle signbit isposinf isneginf isreal imag nanargmax nanargmin empty_like"


def smooth(x, y):
    return [
        [getattr(ops, name)(x) for name in UNARY.split()],
        [getattr(ops, name)(x, y) for name in BINARY.split()],
        [stack([x, y]) for stack in (ops.hstack, ops.vstack, ops.dstack)],
        ops.array_split(x, 3),
        ops.meshgrid(x[0], y[:, 0]),
        ops.quantile(x, [0.2, 0.7], axis=0),
        ops.nanpercentile(x, 40.0, axis=1, keepdims=True),
        ops.average(x, 1, ops.exp(y)),
        ops.correlate(x[:, 0], y[0], "full"),
        ops.select([x > 1, y > 0], [x, y], 2.0),
        ops.vander(x[0], 4),
        ops.logspace(x[0], y[0], 4, axis=1),
        ops.vectorize(lambda a, b: a * ops.sum(b), signature="(),(n)->()")(x, y[0]),
        ops.slogdet(x[:3])[1],
    ]


def stepwise(x, n):
    edges = ops.sort(x[0])
    return [
        [getattr(ops, name)(x) for name in STEPWISE.split()],
        [op(n, n[::-1]) for op in (ops.gcd, ops.lcm, ops.fmod, ops.heaviside, ops.nextafter)],
        [ops.ldexp(x, n), ops.view(x, "uint8"), ops.roll(x, n[0, 0], 0), ops.allclose(x, n)],
        [ops.searchsorted(edges, x, "right"), ops.digitize(x, edges), ops.isin(n, n[0])],
        tuple(ops.unique(n, return_inverse=True, return_counts=True, size=12, fill_value=-1)),
        tuple(ops.histogram(ops.ravel(x), 4)),
        tuple(ops.unravel_index(n, (3, 4))),
        ops.not_equal(ops.cast(n, "uint8"), 3),
        ops.max(x[:0], axis=0, initial=1.5),
    ]


CASES = {
    "smooth": lambda: results_and_gradients(traced(smooth), [normal(4, 3), normal(4, 3, seed=1)]),
    "stepwise": lambda: to_numpy(traced(stepwise)(normal(4, 3), integers(12, 4, 3))),
}
