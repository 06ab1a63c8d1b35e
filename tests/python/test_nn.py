import jax
import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_same, sample
from steppe import nn

IN_JAX = """relu relu6 elu celu selu gelu sigmoid log_sigmoid hard_sigmoid sparse_sigmoid silu
    hard_silu mish softplus sparse_plus squareplus hard_tanh glu softmax log_softmax""".split()
X = np.array([-800, -7, -2, -0.7, -0.1, 0.2, 0.8, 2.5, 7, 800])


@pytest.mark.parametrize("name", IN_JAX)
def test_activations_agree_with_jax(name):
    with jax.enable_x64():
        expected, backward = jax.vjp(getattr(jax.nn, name), X)
        weights = sample(*expected.shape)
        (slopes,) = backward(weights)
    assert_same(getattr(nn, name)(X), expected)
    assert_same(steppe.grad(lambda x: xp.sum(getattr(nn, name)(x) * weights))(X), slopes)
    assert getattr(nn, name)(xp.array(X, "bfloat16")).dtype == xp.bfloat16


def test_other_activations():
    assert_same(nn.leaky_relu(X, 0.1), np.where(X < 0, 0.1 * X, X))
    assert_same(nn.gelu(X, approximate=False), X * (1 + xp.erf(X / np.sqrt(2)).numpy()) / 2)
    assert_same(nn.softsign(X), X / (1 + abs(X)))
    assert_same(nn.tanh_shrink(X), X - np.tanh(X))
    assert_same(nn.soft_shrink(X), np.sign(X) * np.maximum(abs(X) - 0.5, 0))
    assert_same(nn.hard_shrink(X), X * (abs(X) > 0.5))
    assert_same(nn.threshold(X, 0.5, -1), np.where(X > 0.5, X, -1))
    assert_same(nn.sparsemax([[0.5, -3, 1], [0, 0, 0]]), [[0.25, 0, 0.75], [1 / 3] * 3])
    assert_gradients(nn.sparsemax, sample(3, 4))


def test_behaviour_at_zero_and_nan():
    assert np.isnan(nn.relu(np.nan).item())
    assert steppe.grad(nn.relu)(0.0).item() == 0
    assert_same(steppe.grad(nn.softplus)(0.0), 0.5)
    assert_same(steppe.grad(steppe.grad(nn.softplus))(0.0), 0.25)
    assert_same(steppe.grad(lambda z: nn.binary_crossentropy(1.0, z, from_logits=True))(0.0), -0.5)


@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize("from_logits", [False, True])
def test_categorical_crossentropies(from_logits, axis):
    logits, labels = sample(2, 4, 4), np.arange(8).reshape(2, 4) % 3
    probabilities = np.exp(logits) / np.exp(logits).sum(axis, keepdims=True)
    target = np.moveaxis(np.eye(4)[labels], -1, axis)
    output = logits if from_logits else 2 * probabilities

    def dense(output):
        return nn.categorical_crossentropy(target, output, from_logits, axis)

    def sparse(output):
        return nn.sparse_categorical_crossentropy(labels, output, from_logits, axis)

    for loss in (dense, sparse):
        assert_same(loss(output), -np.sum(target * np.log(probabilities), axis))
        assert_gradients(loss, output)


def test_binary_crossentropy():
    logits, target = sample(3, 4), np.linspace(0, 1, 12).reshape(3, 4)
    p = 1 / (1 + np.exp(-logits))
    expected = -target * np.log(p) - (1 - target) * np.log(1 - p)
    assert_same(nn.binary_crossentropy(target, p), expected)
    assert_same(nn.binary_crossentropy(target, logits, from_logits=True), expected)
    assert_gradients(lambda t, z: nn.binary_crossentropy(t, z, from_logits=True), target, logits)


def test_losses_stay_finite_at_the_extremes():
    logits, target = np.array([1e4, -np.inf, 0]), np.array([0.0, 0, 1])
    value, slope = steppe.value_and_grad(nn.categorical_crossentropy, 1)(target, logits, True)
    assert (value.item(), slope.tolist()) == (1e4, [1, 0, -1])
    assert xp.isfinite(nn.binary_crossentropy([0, 1], np.float16([1, 0]))).all()
    np.testing.assert_allclose(nn.binary_crossentropy(1.0, 50.0, True), np.exp(-50), rtol=1e-12)


@pytest.mark.parametrize("label", [3, -1])
def test_a_bad_label_names_the_op(label):
    loss = nn.sparse_categorical_crossentropy([[0], [label]], sample(2, 3), from_logits=True)
    with pytest.raises(IndexError, match=f"sparse_categorical_crossentropy: .*{label}"):
        loss.numpy()


def test_normalisation():
    x, offset, scale = sample(4, 3, 2) + 100, sample(3), sample(3, seed=1)
    mean, variance = nn.moments(x, (0, 2))
    assert_same(mean, x.mean((0, 2)))
    assert_same(variance, x.var((0, 2)))
    standard = (x - mean.numpy()[:, None]) / np.sqrt(variance.numpy()[:, None] + 1e-3)
    assert_same(
        nn.batch_normalization(x, mean, variance, 1, offset, scale),
        standard * scale[:, None] + offset[:, None],
    )
    with pytest.raises(ValueError, match=r"batch_normalization: the variance has shape \(3,\)"):
        nn.batch_normalization(x, mean, variance, -1)


def test_a_float16_variance_saturates():
    assert nn.moments(np.float16([-1000, 1000]), 0)[1].item() == 65504
