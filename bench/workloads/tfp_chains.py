"""Targets for `steppe.tfp`'s chains and those of `steppe.mcmc`, sampled at one fixed step."""

from functools import partial

import numpy as np

import steppe.tf as tf
import steppe.tfp as tfp
from bench.runner.timing import durations
from steppe import mcmc

tfd = tfp.distributions
PRIOR = tfd.Normal(np.float64(0), 1)


def regression(rows, columns):
    """Gives the target, a start near its mode, and a step size."""
    rng = np.random.default_rng(0)
    x, truth = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    x, y = tf.constant(x), tf.constant(x @ truth + rng.normal(size=rows))

    def target(w, log_noise):
        fit = tfd.Normal(tf.einsum("nd,...d->...n", x, w), tf.exp(log_noise)[..., None])
        prior = tf.reduce_sum(PRIOR.log_prob(w), -1) + PRIOR.log_prob(log_noise)
        return prior + tf.reduce_sum(fit.log_prob(y), -1)

    return target, [truth, np.zeros(())], 0.4 / rows**0.5


def softmax(rows, columns, classes):
    rng = np.random.default_rng(0)
    x, truth = rng.normal(size=(rows, columns)), rng.normal(size=(columns, classes))
    x, y = tf.constant(x), tf.constant(np.argmax(x @ truth + rng.gumbel(size=(rows, classes)), 1))

    def target(w, b):
        fit = tfd.Categorical(logits=x @ w + b[..., None, :])
        prior = tf.reduce_sum(PRIOR.log_prob(w), [-1, -2]) + tf.reduce_sum(PRIOR.log_prob(b), -1)
        return prior + tf.reduce_sum(fit.log_prob(y), -1)

    return target, [truth, np.zeros(classes)], 1.5 / rows**0.5


def gaussian(size):
    """The density costs almost nothing, so this times the sampler itself."""
    scales = tf.constant(np.geomspace(0.3, 3, size))
    return lambda x: -0.5 * tf.reduce_sum((x / scales) ** 2, -1), [np.zeros(size)], 0.3 / size**0.25


def with_tfp(kernel, target, start, step, chains, draws):
    """Gives a function that samples, and counts the evaluations."""
    state = [np.broadcast_to(x, (chains, *x.shape)) if chains > 1 else x for x in start]
    walk = tfp.mcmc.RandomWalkMetropolis(target, tfp.mcmc.random_walk_normal_fn(step))
    chosen = walk if kernel == "rwm" else tfp.mcmc.NoUTurnSampler(target, step)

    def steps(_, results):
        return tf.ones(chains) if kernel == "rwm" else results.leapfrogs_taken

    @tf.function
    def run():
        return tfp.mcmc.sample_chain(draws, state, kernel=chosen, trace_fn=steps, seed=[1, 2])

    return lambda: run().trace.numpy().sum()


def with_mcmc(kernel, target, start, step, chains, draws):
    options = {"kernel": kernel, "chains": chains, "warmup": 0, "draws": draws, "seed": 0}
    options |= {"adapt_step": "fixed", "step_size": step, "init_jitter": 0}
    run = mcmc.sample(lambda p: target(*map(tf.convert_to_tensor, p)), start, **options)
    return lambda: run.resume(draws).stats.get("n_steps", np.ones((chains, draws))).sum()


# Each model, and the draws of one chain of NUTS that fill a turn.
MODELS = {
    "gaussian-10": (partial(gaussian, 10), 1000),
    "gaussian-2000": (partial(gaussian, 2000), 48),
    "regression-200x3": (partial(regression, 200, 3), 4000),
    "regression-2000x20": (partial(regression, 2000, 20), 500),
    "softmax-500x8x4": (partial(softmax, 500, 8, 4), 120),
}


def microseconds(name, kernel, chains, rounds):
    """For each evaluation of one chain's density, in the best warm run of either sampler."""
    build, effort = MODELS[name]
    draws = effort * (20 if kernel == "rwm" else 1) // min(chains, 16)
    runs = [sampler(kernel, *build(), chains, draws) for sampler in (with_tfp, with_mcmc)]
    evaluations = [float(run()) for run in runs]
    return [
        1e6 * min(durations(run, 0, rounds)) / n for run, n in zip(runs, evaluations, strict=True)
    ]
