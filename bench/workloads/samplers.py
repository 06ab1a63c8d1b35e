"""Each engine's default NUTS on a model of posteriors.py. Each gives a function that samples."""

import time

import numpy as np

from bench.workloads.posteriors import WORKLOADS


def with_numpyro(model, chains, draws, seed):
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    numpyro.set_host_device_count(chains)
    numpyro.enable_x64()
    log_density, size = model(jax.numpy, np.random.default_rng(0))

    def run():
        kernel = NUTS(potential_fn=lambda q: -log_density(q))
        method = "parallel" if jax.default_backend() == "cpu" else "vectorized"
        sizes = {"num_warmup": draws, "num_samples": draws, "num_chains": chains}
        mcmc = MCMC(kernel, **sizes, chain_method=method, progress_bar=False)
        mcmc.run(jax.random.key(seed), init_params=np.zeros((chains, size)))
        return mcmc.get_samples(group_by_chain=True)

    return run


def with_steppe(model, chains, draws, seed):
    import steppe
    import steppe.numpy as xp

    log_density, size = model(xp, np.random.default_rng(0))
    options = {"kernel": "nuts", "chains": chains, "warmup": draws, "draws": draws, "seed": seed}
    return lambda: steppe.mcmc.sample(log_density, np.zeros(size), **options).draws


def with_nutpie(model, chains, draws, seed):
    """Its defaults, on a gradient that JAX compiles."""
    import jax
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    jax.config.update("jax_enable_x64", True)
    log_density, size = model(jax.numpy, np.random.default_rng(0))
    both = jax.jit(jax.value_and_grad(log_density))

    def evaluate(q):
        value, gradient = both(q)
        return float(value), np.asarray(gradient)

    def run():
        compiled = from_pyfunc(
            size,
            lambda: evaluate,
            lambda *_: lambda q: {"q": q},
            [np.dtype("float64")],
            [(size,)],
            ["q"],
            make_initial_point_fn=lambda _: np.zeros(size),
        )
        options = {"draws": draws, "tune": draws, "chains": chains, "seed": seed}
        found = nutpie.sample(compiled, save_warmup=False, progress_bar=False, **options)
        return found.posterior["q"].values

    return run


def with_tfp(model, chains, draws, seed):
    """NUTS with a running diagonal metric and dual averaging, compiled by XLA."""
    import tensorflow as tf
    import tensorflow_probability as tfp

    tf.experimental.numpy.experimental_enable_numpy_behavior()
    log_density, size = model(tf.experimental.numpy, np.random.default_rng(0))

    @tf.function(jit_compile=True, autograph=False)
    def run():
        start = tf.zeros((chains, size), tf.float64)
        kernel = tfp.experimental.mcmc.PreconditionedNoUTurnSampler(
            lambda batch: tf.stack([log_density(q) for q in tf.unstack(batch)]),
            step_size=tf.constant(0.01, tf.float64),
        )
        variance = tfp.experimental.stats.RunningVariance.from_stats(
            tf.constant(1.0, tf.float64), start, tf.ones_like(start)
        )
        kernel = tfp.experimental.mcmc.DiagonalMassMatrixAdaptation(
            kernel, variance, num_estimation_steps=int(0.8 * draws)
        )
        kernel = tfp.mcmc.DualAveragingStepSizeAdaptation(kernel, draws, target_accept_prob=0.8)
        found = tfp.mcmc.sample_chain(
            draws, start, kernel=kernel, num_burnin_steps=draws, trace_fn=None, seed=[seed, 0]
        )
        return tf.transpose(found, (1, 0, 2))

    return run


ENGINES = {
    "steppe": with_steppe,
    "numpyro": with_numpyro,
    "nutpie": with_nutpie,
    "tensorflow-probability": with_tfp,
}


def effective_sample_size(draws):
    """Per parameter, from (chains, draws, parameters), by Geyer's initial monotone sequence."""
    chains, n, _ = draws.shape
    spectrum = np.fft.rfft(draws - draws.mean(1, keepdims=True), 2 * n, axis=1)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=1)[:, :n].mean(0) / n
    variance = covariance[0] + draws.mean(1).var(0, ddof=1)
    correlation = 1 - (covariance[0] - covariance) / variance
    pairs = correlation[0 : n - 1 : 2] + correlation[1::2]
    tau = 2 * np.minimum.accumulate(pairs.clip(min=0), axis=0).sum(0) - 1
    return chains * n / tau.clip(min=1 / np.log10(chains * n))


def prepare(engine, name, chains, draws, seed):
    sample = ENGINES[engine](WORKLOADS[name], chains, draws, seed)

    def rate():
        """Effective samples a second of the worst parameter, with compiling and warm-up."""
        began = time.perf_counter()
        found = np.asarray(sample())
        seconds = time.perf_counter() - began
        return float(effective_sample_size(found).min()) / seconds

    return {"rate": rate}
