"""Checks the docs' mapping from TensorFlow Probability against TFP itself.

    bench/peers.sh --samplers
    python bench/tfp_check.py

Log densities must be equal, each bijector's values must lie in the constraint's set, and each pair
of kernels must have the same acceptance rate and moments. The exit status is 1 if one doesn't.
"""

import pickle
import subprocess
import sys
import warnings

import numpy as np
from compare import peer_python

X = np.array([0.3, 0.7, 2.0])
COUNTS = np.array([0.0, 2.0, 1.0])
TRIL = np.array([[1.0, 0.0, 0.0], [0.6, 0.8, 0.0], [0.0, 0.6, 0.8]])
FREE = np.array([0.4, -1.2, 0.9])

# TFP's spelling, and ours.
DENSITIES = {
    "Normal(a, b).log_prob(X)": "normal(X, a, b)",
    "Cauchy(a, b).log_prob(X)": "cauchy(X, a, b)",
    "Laplace(a, b).log_prob(X)": "laplace(X, a, b)",
    "StudentT(c, a, b).log_prob(X)": "student_t(X, c, a, b)",
    "HalfNormal(b).log_prob(X)": "half_normal(X, b)",
    "HalfCauchy(a, b).log_prob(X)": "half_cauchy(X - a, b)",
    "LogNormal(a, b).log_prob(X)": "log_normal(X, a, b)",
    "Exponential(b).log_prob(X)": "exponential(X, b)",
    "Gamma(c, b).log_prob(X)": "gamma(X, c, b)",
    "InverseGamma(c, b).log_prob(X)": "inverse_gamma(X, c, b)",
    "Uniform(a, c).log_prob(X)": "uniform(X, a, c)",
    "Beta(b, c).log_prob(X / 3)": "beta(X / 3, b, c)",
    "Bernoulli(a).log_prob(COUNTS % 2)": "bernoulli(COUNTS % 2, logits=a)",
    "Binomial(c, a).log_prob(COUNTS)": "binomial(COUNTS, c, logits=a)",
    "Categorical(X).log_prob(COUNTS)": "categorical(COUNTS.astype(int), logits=X)",
    "Poisson(b).log_prob(COUNTS)": "poisson(COUNTS, b)",
    "NegativeBinomial(c, a).log_prob(COUNTS)": "negative_binomial(COUNTS, c, log_mean=a + log(c))",
    "Dirichlet(X).log_prob(X / 3)": "dirichlet(X / 3, X)",
    "MultivariateNormalTriL(FREE, TRIL).log_prob(X)": (
        "multivariate_normal(X, FREE, scale_tril=TRIL)"
    ),
    "MultivariateNormalDiag(FREE, X).log_prob(X)": "normal(X, FREE, X).sum()",
    "LKJ(3, c).log_prob(TRIL @ TRIL.T)": "lkj(TRIL @ TRIL.T, c)",
    "CholeskyLKJ(3, c).log_prob(TRIL)": "lkj_cholesky(TRIL, c)",
    "MixtureSameFamily(Categorical(X), Normal(FREE, b)).log_prob(a)": (
        "mixture(normal(a, FREE, b), logits=X)"
    ),
}
BIJECTORS = {
    "Exp()": "positive()",
    "Softplus()": "positive()",
    "Sigmoid(a, b)": "interval(a, b)",
    "Tanh()": "interval(-1, 1)",
    "Chain([Shift(a), Exp()])": "greater_than(a)",
    "Chain([Shift(a), Scale(b)])": "affine(a, b)",
    "SoftmaxCentered()": "simplex()",
    "IteratedSigmoidCentered()": "simplex()",
    "Ascending()": "ordered()",
    "CorrelationCholesky()": "correlation_cholesky()",
    "FillScaleTriL(diag_shift=None)": "covariance_cholesky()",
}
FIXED = {"adapt_step": "fixed", "step_size": 0.7, "metric": "identity"}
HMC = {"kernel": "hmc", "steps": 3, "jitter": 0}
KERNELS = {
    "NoUTurnSampler(f, step, max_tree_depth=4)": FIXED | {"max_tree_depth": 4},
    "HamiltonianMonteCarlo(f, step, 3)": FIXED | HMC,
    "MetropolisAdjustedLangevinAlgorithm(f, step**2)": FIXED | HMC | {"steps": 1},
    "RandomWalkMetropolis(f, random_walk_normal_fn(step))": FIXED | {"kernel": "rwm"},
}
CHAINS, DRAWS = 64, 500
NAMES = {"X": X, "COUNTS": COUNTS, "TRIL": TRIL, "FREE": FREE, "log": np.log} | {
    name: np.float64(value) for name, value in {"a": 0.2, "b": 1.5, "c": 3, "step": 0.7}.items()
}


def from_tfp():
    # TFP still passes `newshape`, which NumPy 2.4 has dropped.
    reshape = np.reshape
    np.reshape = lambda a, newshape, *rest, **options: reshape(a, newshape, *rest, **options)
    import tensorflow as tf
    import tensorflow_probability as tfp

    def values(module, texts, **more):
        names = {name: getattr(module, name) for name in dir(module)} | NAMES | more
        return [eval(text, names) for text in texts]

    def trace(_, results):
        return tf.exp(tf.minimum(results.log_accept_ratio, 0))

    def draws_of(kernel):
        start = tf.zeros((CHAINS, 2), tf.float64)
        options = {"kernel": kernel, "num_burnin_steps": 100, "trace_fn": trace, "seed": [0, 1]}
        draws, rates = tf.function(lambda: tfp.mcmc.sample_chain(DRAWS, start, **options))()
        return draws.numpy().swapaxes(0, 1), rates.numpy().mean()

    kernels = values(tfp.mcmc, KERNELS, f=lambda x: tf.reduce_sum(2 * x - tf.exp(x), -1))
    return (
        [value.numpy() for value in values(tfp.distributions, DENSITIES)],
        [bijector.forward(FREE).numpy() for bijector in values(tfp.bijectors, BIJECTORS)],
        list(map(draws_of, kernels)),
    )


def main() -> int:
    import steppe.numpy as xp
    from steppe import mcmc

    done = subprocess.run([peer_python("tfp"), __file__, "--peer"], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode()[-2000:])
    densities, images, runs = pickle.loads(done.stdout)

    agrees = {}
    for (theirs, ours), value in zip(DENSITIES.items(), densities, strict=True):
        agrees[theirs] = np.allclose(eval(ours, vars(mcmc.logp) | NAMES), value, 1e-7)
    for (theirs, ours), value in zip(BIJECTORS.items(), images, strict=True):
        constraint = eval(ours, vars(mcmc) | NAMES)
        agrees[theirs] = np.allclose(constraint.constrain(constraint.unconstrain(value))[0], value)
    warnings.simplefilter("ignore", mcmc.SamplingWarning)
    for (theirs, options), (draws, rate) in zip(KERNELS.items(), runs, strict=True):
        sizes = {"chains": CHAINS, "warmup": 100, "draws": DRAWS, "seed": 0}
        run = mcmc.sample(lambda x: xp.sum(2 * x - xp.exp(x)), np.zeros(2), **sizes, **options)
        error = np.hypot(mcmc.mcse_mean(draws), mcmc.mcse_mean(run.draws))
        own_rate = run.stats["acceptance_rate"].mean()
        agrees[f"{theirs}: accepts {rate:.3f}, and ours {own_rate:.3f}"] = abs(
            rate - own_rate
        ) < 0.015 and np.all(np.abs((run.draws - draws).mean((0, 1))) < 4 * error)
    for text, agreed in agrees.items():
        print("ok    " if agreed else "FAILED", text)
    return int(not all(agrees.values()))


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        sys.stdout.buffer.write(pickle.dumps(from_tfp()))
    else:
        sys.exit(main())
