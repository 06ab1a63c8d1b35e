"""Keras models and steppe.tf ops inside a sampler's log density."""

import keras
import numpy as np
import pytest

import steppe.tf as tf
from steppe import mcmc
from steppe.mcmc import logp

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y = X @ [[1.0], [-2.0], [0.5]] + 0.3 + RNG.normal(size=(40, 1))


def density_of(model):
    def density(weights):
        predictions, _ = model.stateless_call(weights, model.non_trainable_variables, X)
        return logp.normal(Y, predictions).sum() + sum(logp.normal(w).sum() for w in weights)

    return density


@pytest.mark.parametrize(("dtype", "rounding"), [("float64", 1e-12), ("float32", 1e-5)])
def test_a_dense_layer_has_the_posterior_of_a_regression(dtype, rounding):
    model = keras.Sequential([keras.Input((3,), dtype=dtype), keras.layers.Dense(1, dtype=dtype)])
    before = model.get_weights()
    run = mcmc.sample(density_of(model), before, seed=0, warmup=300, draws=500)

    design = np.column_stack([X, np.ones(len(X))])
    covariance = np.linalg.inv(design.T @ design + np.eye(4))
    weights = np.concatenate([run.draws[0][..., 0], run.draws[1]], -1)
    found = mcmc.summarize(weights)["x"]
    assert np.all(abs(found.mean - covariance @ design.T @ Y[:, 0]) < 4 * found.mcse_mean)
    assert np.all(abs(found.sd - np.sqrt(np.diag(covariance))) < 4 * found.mcse_sd)
    squares = np.sum((weights @ design.T - Y[:, 0]) ** 2, -1) + np.sum(weights**2, -1)
    np.testing.assert_allclose(run.stats["lp"], -squares / 2 - 22 * np.log(2 * np.pi), rounding)
    for now, then in zip(model.get_weights(), before, strict=True):
        np.testing.assert_array_equal(now, then)


@pytest.mark.parametrize(("dtype", "rounding"), [("float64", 1e-12), ("float32", 1e-5)])
def test_tf_ops_keep_the_samplers_dtype(dtype, rounding):
    labels = RNG.integers(0, 4, len(X))

    def density(w):
        logits = tf.matmul(tf.constant(X, dtype), w)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        return -tf.reduce_sum(losses) - 0.5 * tf.reduce_sum(tf.square(w))

    run = mcmc.sample(density, tf.zeros((3, 4)), seed=0, warmup=300, draws=500, dtype=dtype)
    logits = X @ run.draws.astype("float64")
    fit = logits[..., np.arange(len(X)), labels] - np.log(np.exp(logits).sum(-1))
    expected = fit.sum(-1) - 0.5 * np.sum(run.draws**2, (-2, -1))
    np.testing.assert_allclose(run.stats["lp"], expected, rounding)
    # The likelihood ignores a shift of all classes, so the prior alone decides it.
    shift = mcmc.summarize(run.draws.mean(-1))["x"]
    assert np.all(abs(shift.sd - 0.5) < 4 * shift.mcse_sd)
