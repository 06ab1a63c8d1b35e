"""Runs a workload of mcmc_workloads.py on nutpie or TensorFlow Probability.

    python mcmc_peers.py softmax --engine nutpie

Takes the same options, and prints the same line.
"""

import numpy as np
from mcmc_workloads import main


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
        options = {
            "draws": draws,
            "tune": draws,
            "chains": chains,
            "seed": seed,
            "progress_bar": False,
        }
        return nutpie.sample(compiled, save_warmup=False, **options).posterior["q"].values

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


if __name__ == "__main__":
    main(nutpie=with_nutpie, tfp=with_tfp)
