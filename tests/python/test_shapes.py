import pytest

import steppe.numpy as xp
from checks import assert_gradients, assert_like_numpy, sample

REARRANGEMENTS = {
    "reshape": lambda m, x: m.reshape(x, (4, -1)),
    "methods": lambda m, x: x.reshape(6, 4).T.transpose(1, 0).ravel(),
    "transpose": lambda m, x: m.transpose(x, (1, -1, 0)),
    "swapaxes": lambda m, x: m.swapaxes(x, 0, -1),
    "moveaxis": lambda m, x: m.moveaxis(x, (0, 2), (-1, 1)),
    "expand_dims": lambda m, x: m.expand_dims(x, (0, -2)),
    "squeeze": lambda m, x: m.squeeze(x[:1, :, :1]),
    "broadcast_to": lambda m, x: m.broadcast_to(x[:, :1], (2, 2, 5, 4)),
    "flip": lambda m, x: m.flip(x, (0, 2)),
    "concatenate": lambda m, x: m.concatenate([x, x[:, :0], x[:, :2]], -2),
    "concatenate flat": lambda m, x: m.concatenate([x, x[0]], None),
    "stack": lambda m, x: m.stack([x, 2 * x], -1),
    "roll": lambda m, x: m.roll(x, (1, -7), (1, 2)),
    "roll flat": lambda m, x: m.roll(x, 5),
    "tile": lambda m, x: m.tile(x, (2, 1, 3, 2)),
    "tile short": lambda m, x: m.tile(x, 2),
    "repeat": lambda m, x: m.repeat(x, 2, 1),
    "repeat each": lambda m, x: m.repeat(x, [2, 0, 3], 1),
    "pad": lambda m, x: m.pad(x, ((0, 1), (2, 0), (1, 3))),
    "pad value": lambda m, x: m.pad(x, 1, constant_values=7),
    "pad edge": lambda m, x: m.pad(x, (2, 1), "edge"),
    "pad reflect": lambda m, x: m.pad(x, (5, 2), "reflect"),
    "pad symmetric": lambda m, x: m.pad(x, (2, 5), "symmetric"),
    "pad wrap": lambda m, x: m.pad(x, 3, "wrap"),
    "diag of vector": lambda m, x: m.diag(x[0, 0], -2) + m.diag(x[1, 0], 2),
    "diag of matrix": lambda m, x: m.diag(x[0], 2),
    "diagonal": lambda m, x: m.diagonal(x, -1, 2, 0),
    "diagonal empty": lambda m, x: m.diagonal(x, 9),
    "trace": lambda m, x: m.trace(x, 1, 1, 2),
    "tril": lambda m, x: m.tril(x, -1),
    "triu": lambda m, x: m.triu(x[0, 0], 1),
}


@pytest.mark.parametrize("formula", REARRANGEMENTS.values(), ids=REARRANGEMENTS)
def test_rearrangements(formula):
    assert_like_numpy(formula, sample(2, 3, 4, dtype="int16"))
    assert_gradients(lambda x: formula(xp, x), sample(2, 3, 4))


def test_splitting():
    assert_like_numpy(
        lambda m, x: [*m.split(x, 2, 1), *m.split(x, [1, -1, 1, 9], 1), *m.unstack(x, axis=1), *x],
        sample(3, 4),
    )


def test_creation():
    assert_like_numpy(
        lambda m, x: [
            m.zeros(3),
            m.ones((2, 0), "int8"),
            m.full((2, 3), 7),
            m.full((2, 3), x),
            m.full_like(x, 2),
            m.ones_like(x, bool),
            m.arange(5),
            m.arange(5, 0, -2),
            m.arange(3, 1),
            m.arange(0.5, 2, 0.25, dtype="float32"),
            m.arange(2**60, 2**60 + 3),
            m.linspace(0, 1, 7),
            m.linspace(0, 1, 1),
            m.linspace(x, 5, 4, endpoint=False),
            m.linspace(-3, 3, 5, dtype="int32"),
            m.eye(3),
            m.eye(2, 4, 1, "int32"),
            m.tri(3, 4, -1),
            m.array([[1, 2], [3, 4]]),
            m.array([x[0], 2.0]),
            m.array([x, x], "int32"),
            m.concatenate([x, m.arange(2)]),
        ],
        sample(3, dtype="float32"),
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.reshape(4, -1), ValueError, r"reshape: .*\(2, 3\) as \(4, -1\)"),
        (lambda x: x.reshape(-1, -1), ValueError, "reshape: .* one -1"),
        (lambda x: xp.transpose(x, [0]), ValueError, r"transpose: axes \(0,\)"),
        (lambda x: xp.squeeze(x, 0), ValueError, r"squeeze: axis 0 of shape \(2, 3\)"),
        (lambda x: xp.broadcast_to(x, (3,)), ValueError, r"broadcast_to: shape \(2, 3\)"),
        (lambda x: xp.concatenate([x, x.T]), ValueError, r"concatenate: .*\(2, 3\) and \(3, 2\)"),
        (lambda x: xp.stack([]), ValueError, "stack: needs at least one"),
        (lambda x: xp.stack([x, x], 3), IndexError, "stack: axis 3"),
        (lambda x: xp.split(x, 2, 1), ValueError, "split: .* 2 equal parts"),
        (lambda x: xp.pad(x, -1), ValueError, r"pad: widths \(-1, -1\)"),
        (lambda x: xp.pad(x, 1, "mean"), ValueError, "pad: mode must be .* not 'mean'"),
        (lambda x: xp.tile(x, -1), ValueError, "tile: .* -1"),
        (lambda x: xp.zeros((2, -3)), ValueError, r"zeros: shape \(2, -3\)"),
        (lambda x: xp.zeros((2**40, 2**40)), ValueError, "zeros: .* too many elements"),
        (lambda x: xp.arange(0, 5, 0), ValueError, "arange: .* steps of 0"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones((2, 3)))
