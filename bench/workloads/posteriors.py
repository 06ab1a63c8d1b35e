"""The reference sampling workloads: four log densities.

A model is written against an array namespace `xp`, so the same text serves every engine.
It returns the log density of one flat float64 vector, and that vector's length.
"""

import numpy as np


def log_softmax_at(xp, logits, chosen):
    shifted = logits - xp.max(logits, axis=1, keepdims=True)
    picked = xp.take_along_axis(shifted, chosen[:, None], axis=1)
    return xp.sum(picked) - xp.sum(xp.log(xp.sum(xp.exp(shifted), axis=1)))


def schools(xp, rng):
    """Eight schools, non-centred: ten parameters, so all the time is overhead."""
    effect = xp.array(np.array([28.0, 8, -3, 7, -1, 1, 18, 12]))
    error = xp.array(np.array([15.0, 10, 16, 11, 9, 11, 10, 18]))

    def log_density(q):
        mean, log_spread, z = q[0], q[1], q[2:]
        spread = xp.exp(log_spread)
        prior = -0.5 * (mean / 5) ** 2 - xp.log1p((spread / 5) ** 2) + log_spread
        return prior - 0.5 * xp.sum(z**2 + ((effect - mean - spread * z) / error) ** 2)

    return log_density, 10


def regression(xp, rng, rows=5_000, columns=200):
    """Linear regression with many coefficients."""
    x = rng.standard_normal((rows, columns))
    y = xp.array(x @ rng.standard_normal(columns) + rng.standard_normal(rows))
    x = xp.array(x)

    def log_density(q):
        beta, log_noise = q[:-1], q[-1]
        residual = (y - xp.matmul(x, beta)) * xp.exp(-log_noise)
        return -0.5 * xp.sum(residual**2) - rows * log_noise - 0.005 * xp.sum(q**2)

    return log_density, columns + 1


def softmax(xp, rng, rows=5_000, columns=20, classes=10):
    """Multinomial logit with one coefficient per column and class, the first class pinned at 0."""
    x = rng.standard_normal((rows, columns))
    utility = x @ rng.normal(0, 0.3, (columns, classes)) + rng.gumbel(size=(rows, classes))
    x, chosen = xp.array(x), xp.array(utility.argmax(1).astype("int32"))

    def log_density(q):
        beta = xp.concatenate(
            [xp.zeros((columns, 1)), xp.reshape(q, (columns, classes - 1))], axis=1
        )
        logits = xp.matmul(x, beta)
        return log_softmax_at(xp, logits, chosen) - 0.5 * xp.sum(q**2)

    return log_density, columns * (classes - 1)


def choice(xp, rng, rows=10_000, groups=500, classes=20):
    """Multinomial logit with an intercept per group and class: a gather and its scatter."""
    group = rng.integers(groups, size=rows, dtype="int32")
    price = rng.standard_normal((rows, classes))
    utility = rng.standard_normal((groups, classes))[group] - price + rng.gumbel(size=price.shape)
    group, price, chosen = map(xp.array, (group, price, utility.argmax(1).astype("int32")))

    def log_density(q):
        intercepts = xp.take(xp.reshape(q[1:], (groups, classes)), group, axis=0)
        return log_softmax_at(xp, intercepts + q[0] * price, chosen) - 0.5 * xp.sum(q**2)

    return log_density, 1 + groups * classes


WORKLOADS = {f.__name__: f for f in (schools, regression, softmax, choice)}
