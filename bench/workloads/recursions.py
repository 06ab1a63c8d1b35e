"""Log densities with recursions or Gaussian processes, and their gradients on steppe and JAX.

A model is written once, against a namespace `e` that either engine fills.
"""

import os
from functools import partial
from types import SimpleNamespace

import numpy as np

from bench.runner.timing import seconds_of

SECONDS_A_TURN = 0.05


def normal(xp, x, variance):
    return -0.5 * xp.sum(x**2 / variance + xp.log(variance))


def garch(e, rng, steps=1000):
    xp, y = e.xp, e.xp.array(rng.standard_normal(steps))

    def log_density(q):
        mean, floor, shock, memory = q[0], xp.exp(q[1]), e.sigmoid(q[2]), e.sigmoid(q[3])

        def step(variance, y):
            return floor + shock * (y - mean) ** 2 + memory * variance, variance

        return normal(xp, y - mean, e.scan(step, floor, y)[1])

    return log_density, 4


def hmm(e, rng, steps=500, states=3):
    """The forward algorithm, on logarithms."""
    xp, y = e.xp, e.xp.array(rng.standard_normal(steps))

    def log_density(q):
        means, log_scales, logits = q[:states], q[states : 2 * states], q[2 * states :]
        logits = xp.reshape(logits, (states, states))
        moves = logits - e.logsumexp(logits, axis=1, keepdims=True)

        def step(forward, y):
            seen = -0.5 * ((y - means) * xp.exp(-log_scales)) ** 2 - log_scales
            return e.logsumexp(forward[:, None] + moves, axis=0) + seen, None

        return e.logsumexp(e.scan(step, xp.zeros(states, "float64"), y)[0])

    return log_density, states * (states + 2)


def kalman(e, rng, steps=200, states=4, seen=2):
    xp, y = e.xp, e.xp.array(rng.standard_normal((steps, seen)))
    observe = xp.array(rng.standard_normal((seen, states)))

    def log_density(q):
        move = xp.reshape(q[: states**2], (states, states)) + 0.5 * np.eye(states)
        drift, noise = xp.diag(xp.exp(q[states**2 : -seen])), xp.diag(xp.exp(q[-seen:]))

        def step(carry, y):
            mean, spread = move @ carry[0], move @ carry[1] @ move.T + drift
            error, total = y - observe @ mean, observe @ spread @ observe.T + noise
            gain = xp.linalg.solve(total, observe @ spread).T
            factor = xp.linalg.cholesky(total)
            white = e.solve_triangular(factor, error, lower=True)
            fit = -0.5 * xp.sum(white**2) - xp.sum(xp.log(xp.diagonal(factor)))
            return (mean + gain @ error, spread - gain @ total @ gain.T), fit

        start = xp.zeros(states, "float64"), xp.array(np.eye(states))
        return xp.sum(e.scan(step, start, y)[1])

    return log_density, states * (states + 1) + seen


def runge_kutta(e, rng, steps=500, dt=0.02):
    """Predators and their prey, by the classical method of the fourth order."""
    xp, y = e.xp, e.xp.array(0.1 * rng.standard_normal((steps, 2)))

    def log_density(q):
        a, b, c, d = (xp.exp(q[i]) for i in range(4))

        def slope(z):
            return xp.stack([(a - b * z[1]) * z[0], (d * z[0] - c) * z[1]])

        def step(z, _):
            k1 = slope(z)
            k2 = slope(z + dt / 2 * k1)
            k3 = slope(z + dt / 2 * k2)
            z = z + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(z + dt * k3))
            return z, z

        path = e.scan(step, xp.exp(q[4:]), None, length=steps)[1]
        return -0.5 * xp.sum((xp.log(path) - y) ** 2)

    return log_density, 6


def gaussian_process(e, rng, points=200):
    xp, x = e.xp, rng.uniform(0, 10, points)
    y = xp.array(np.sin(x) + 0.3 * rng.standard_normal(points))
    distances, identity = xp.array((x[:, None] - x) ** 2), xp.array(np.eye(points))

    def log_density(q):
        size, reach, noise = (xp.exp(q[i]) for i in range(3))
        factor = xp.linalg.cholesky(size * xp.exp(-0.5 * distances / reach) + noise * identity)
        white = e.solve_triangular(factor, y, lower=True)
        return -0.5 * xp.sum(white**2) - xp.sum(xp.log(xp.diagonal(factor)))

    return log_density, 3


def scaled_hmm(e, rng, steps=500, states=3, symbols=5):
    """The forward algorithm on probabilities, for symbols that are looked up."""
    xp, y = e.xp, e.xp.array(rng.integers(symbols, size=steps))

    def log_density(q):
        weights = xp.exp(xp.reshape(q, (states, states + symbols)))
        moves, emits = (w / xp.sum(w, 1, keepdims=True) for w in xp.split(weights, [states], 1))

        def step(belief, y):
            joint = belief @ moves * emits[:, y]
            return joint / xp.sum(joint), xp.log(xp.sum(joint))

        return xp.sum(e.scan(step, xp.ones(states, "float64") / states, y)[1])

    return log_density, states * (states + symbols)


def arma(e, rng, steps=1000, p=3, q=2):
    xp, y = e.xp, e.xp.array(rng.standard_normal(steps))

    def log_density(theta):
        def step(carry, y):
            error = y - theta[0] - theta[2 : 2 + p] @ carry[0] - theta[2 + p :] @ carry[1]
            newest = zip((y, error), carry, strict=True)
            return tuple(xp.concatenate([x[None], past[:-1]]) for x, past in newest), error

        errors = e.scan(step, (xp.zeros(p, "float64"), xp.zeros(q, "float64")), y)[1]
        return normal(xp, errors, xp.exp(theta[1]))

    return log_density, 2 + p + q


def volatility(e, rng, steps=1000):
    """Stochastic volatility with leverage, so that each step takes an exponential."""
    xp, y = e.xp, e.xp.array(rng.standard_normal(steps))

    def log_density(q):
        def step(h, given):
            shock = given[0] + q[3] * given[1] * xp.exp(-h / 2)
            return q[0] + xp.tanh(q[1]) * (h - q[0]) + xp.exp(q[2]) * shock, h

        return normal(xp, y, xp.exp(e.scan(step, q[0], (q[4:], y))[1])) - 0.5 * xp.sum(q**2)

    return log_density, 4 + steps


def epidemic(e, rng, days=200, parts=4):
    """Susceptible, infected and recovered, with a loop in each day and a branch for lockdowns."""
    xp, cases = e.xp, e.xp.array(rng.poisson(20, days).astype("float64"))

    def log_density(q):
        def day(state, _):
            free = 0.3 * xp.exp(q[0])
            spread = e.cond(
                state[1] > 0.05, lambda: free * e.sigmoid(q[2] - state[1]), lambda: free
            )

            def part(state, _):
                infected = spread * state[0] * state[1] / parts
                recovered = 0.1 * xp.exp(q[1]) * state[1] / parts
                return (state[0] - infected, state[1] + infected - recovered), infected

            state, infected = e.scan(part, state, None, length=parts)
            return state, 1e4 * xp.sum(infected)

        first = 0.01 * xp.exp(q[3])
        rates = e.scan(day, (1 - first, first), None, length=days)[1]
        return xp.sum(cases * xp.log(rates) - rates)

    return log_density, 4


def smoothing(e, rng, steps=1000, period=12):
    """Holt and Winters's, with a counter that picks the season."""
    xp, y = e.xp, e.xp.array(rng.standard_normal(steps))

    def log_density(q):
        a, b, c = (0.3 * e.sigmoid(q[i]) for i in range(3))

        def step(carry, y):
            level, trend, seasons, now = carry
            error = y - level - trend - seasons[now]
            seasons = seasons + xp.where(xp.arange(period) == now, c * error, 0)
            return (
                level + trend + a * error,
                trend + b * error,
                seasons,
                (now + 1) % period,
            ), error

        start = q[3], q[4], q[5:], xp.zeros((), "int32")
        return -0.5 * xp.sum(e.scan(step, start, y)[1] ** 2)

    return log_density, 5 + period


def gru(e, rng, steps=200, features=4, units=16):
    """In float32, on one sequence."""
    xp, x = e.xp, e.xp.array(rng.standard_normal((steps, 1, features)).astype("float32"))

    def log_density(q):
        weights = xp.reshape(xp.astype(q, "float32"), (-1, 3 * units))

        def step(h, x):
            given = xp.split(x @ weights[:features] + weights[features], 3, 1)
            own = xp.split(h @ weights[features + 1 :], 3, 1)
            keep, reset = (e.sigmoid(given[i] + own[i]) for i in range(2))
            h = keep * h + (1 - keep) * xp.tanh(given[2] + reset * own[2])
            return h, h

        return -xp.sum(e.scan(step, xp.zeros((1, units), "float32"), x)[1] ** 2)

    return log_density, (features + 1 + units) * 3 * units


MODELS = {f.__name__: f for f in (garch, hmm, kalman, runge_kutta, gaussian_process)}
MODELS |= {f.__name__: f for f in (scaled_hmm, arma, volatility, epidemic, smoothing, gru)}
MODELS |= {f"process_{n}": partial(gaussian_process, points=n) for n in (50, 1000)}


def start_of(size):
    return 0.1 * np.random.default_rng(1).standard_normal(size)


def with_steppe(model):
    """Gives the value and the gradient at the start, and ways to compute so many gradients."""
    import steppe
    import steppe.numpy as xp

    names = {name: getattr(steppe, name) for name in ("scan", "cond")}
    names |= {"logsumexp": xp.logsumexp, "solve_triangular": xp.linalg.solve_triangular}
    engine = SimpleNamespace(xp=xp, sigmoid=steppe.nn.sigmoid, **names)
    log_density, size = model(engine, np.random.default_rng(0))
    fixed = {"adapt_step": "fixed", "step_size": 1e-9, "jitter": 0, "steps": 8, "warmup": 0}
    options = {"chains": 1, "draws": 0, "seed": 0, "progress": False}
    chain = steppe.mcmc.sample(log_density, start_of(size), "hmc", **fixed, **options)

    def sample(count):
        nonlocal chain
        chain = chain.resume(count // 8, progress=False)

    return steppe.value_and_grad(log_density)(xp.array(start_of(size))), [sample]


def with_jax(model):
    import jax

    jax.config.update("jax_enable_x64", True)
    names = {name: getattr(jax.lax, name) for name in ("scan", "cond")}
    names |= {"logsumexp": jax.nn.logsumexp, "solve_triangular": jax.scipy.linalg.solve_triangular}
    engine = SimpleNamespace(xp=jax.numpy, sigmoid=jax.nn.sigmoid, **names)
    log_density, size = model(engine, np.random.default_rng(0))
    both, start = jax.jit(jax.value_and_grad(log_density)), jax.numpy.array(start_of(size))

    def call(count):
        for _ in range(count):
            both(start)[1].block_until_ready()

    @jax.jit
    def climb(count):
        def step(_, state):
            value, gradient = both(state[1])
            return state[0] + value, state[1] + 1e-12 * gradient

        return jax.lax.fori_loop(0, count, step, (0.0, start))

    return both(start), [call, lambda count: jax.block_until_ready(climb(count))]


def prepare(name):
    """A turn gives the seconds of a gradient, by the engine's fastest way."""
    on_jax = os.environ["KERAS_BACKEND"] == "jax"
    results, ways = (with_jax if on_jax else with_steppe)(MODELS[name])

    def count_for(way):
        """A multiple of the sampler's 8 steps that fills a turn. The first run also compiles."""
        count = 8
        for _ in range(3):
            count = 8 * (1 + int(SECONDS_A_TURN / seconds_of(way, count) * count / 8))
        return count

    counts = {way: count_for(way) for way in ways}
    return {
        "turn": lambda: min(seconds_of(way, count) / count for way, count in counts.items()),
        "results": lambda: [np.array(each) for each in results],
    }
