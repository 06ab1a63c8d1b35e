"""PyMC models with simulated data, for this benchmark and for the tests."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import expit

MODELS = {}


def build(name):
    with pm.Model() as model:
        MODELS[name](np.random.default_rng(7))
    return model


def _model(define):
    MODELS[define.__name__] = define
    return define


def _coords(**sizes):
    for name, size in sizes.items():
        pm.modelcontext(None).add_coord(name, [f"{name}{i}" for i in range(size)])


def _scan(step, **options):
    return pytensor.scan(step, **options, return_updates=False)


@_model
def schools(rng):
    _coords(school=8)
    error = pm.Data("error", [15.0, 10, 16, 11, 9, 11, 10, 18], dims="school")
    mean, spread = pm.Normal("mean", 0, 5), pm.HalfCauchy("spread", 5)
    z = pm.Normal("z", dims="school")
    effect = pm.Deterministic("effect", mean + spread * z, dims="school")
    pm.Normal("y", effect, error, observed=[28.0, 8, -3, 7, -1, 1, 18, 12], dims="school")


@_model
def hierarchical(rng, rows=1000, groups=80):
    """A regression with an intercept and a slope for each group."""
    _coords(group=groups)
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    y = rng.normal(1, 0.5, groups)[group] + rng.normal(-0.6, 0.3, groups)[group] * x
    y += rng.normal(0, 0.7, rows)
    group, x = pm.Data("g", group), pm.Data("x", x)
    mean, spread = pm.Normal("mean", 0, 5, shape=2), pm.Exponential("spread", 1, shape=2)
    a = pm.Deterministic("a", mean[0] + spread[0] * pm.Normal("za", dims="group"), dims="group")
    b = pm.Deterministic("b", mean[1] + spread[1] * pm.Normal("zb", dims="group"), dims="group")
    pm.Normal("y", a[group] + b[group] * x, pm.HalfNormal("noise", 2), observed=y)


@_model
def logistic(rng, rows=2000, columns=20):
    x = rng.normal(size=(rows, columns))
    y = rng.binomial(1, expit(0.3 + x @ rng.normal(0, 0.4, columns)))
    logits = pm.Normal("a", 0, 2) + pm.Data("x", x) @ pm.Normal("b", shape=columns)
    pm.Bernoulli("y", pm.math.invlogit(logits), observed=y)


@_model
def robust(rng, rows=300):
    """Student's t errors, and a predictor with gaps that PyMC imputes."""
    x = rng.normal(1, 2, rows)
    y = 1 + 2 * x + rng.standard_t(3, rows)
    x[::25] = np.nan
    x = pm.Normal("x", pm.Normal("centre", 0, 5), pm.HalfNormal("width", 5), observed=x)
    mean = pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x
    pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("noise"), observed=y)


@_model
def counts(rng, rows=800, groups=12):
    """A negative binomial regression whose group effects add up to zero."""
    group, x = rng.integers(groups, size=rows), rng.normal(size=(rows, 3))
    rate = np.exp(1 + x @ [0.4, -0.3, 0.1] + rng.normal(0, 0.4, groups)[group])
    effect = pm.ZeroSumNormal("effect", pm.HalfNormal("spread"), shape=groups)
    mean = pt.exp(pm.Normal("a", 0, 2) + pm.Data("x", x) @ pm.Normal("b", shape=3))
    mean *= pt.exp(effect[pm.Data("g", group)])
    y = rng.negative_binomial(4, 4 / (4 + rate))
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Exponential("alpha", 0.2), observed=y)


@_model
def softmax(rng, rows=600, columns=5, classes=4):
    x = rng.normal(size=(rows, columns))
    y = (x @ rng.normal(size=(columns, classes)) + rng.gumbel(size=(rows, classes))).argmax(1)
    b = pm.Normal("b", 0, 2, shape=(columns, classes - 1))
    logits = pt.concatenate([pt.zeros((rows, 1)), x @ b], axis=1)
    pm.Categorical("y", pm.math.softmax(logits, axis=1), observed=y)


@_model
def item_response(rng, people=60, items=15):
    logits = rng.normal(size=(people, 1)) - rng.normal(size=items)
    ability, difficulty = pm.Normal("ability", shape=people), pm.Normal("difficulty", shape=items)
    slope = pm.LogNormal("slope", 0, 0.3, shape=items)
    y = rng.binomial(3, expit(logits))
    pm.Binomial("y", 3, logit_p=slope * (ability[:, None] - difficulty), observed=y)


@_model
def mixture(rng, rows=500):
    y = rng.normal(rng.choice([-4, 0, 5], rows, p=[0.3, 0.45, 0.25]), 0.9)
    ordered = pm.distributions.transforms.ordered
    mean = pm.Normal("mean", [-4, 0, 4], 1, transform=ordered, initval=[-4, 0, 4])
    noise, weight = pm.LogNormal("noise", 0, 0.3, shape=3), pm.Dirichlet("weight", np.full(3, 5))
    pm.NormalMixture("y", weight, mean, noise, observed=y)


@_model
def lkj(rng, rows=400, groups=20):
    """Correlated intercepts and slopes."""
    group, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    true = rng.normal(size=(groups, 2)) @ [[1, 0.4], [0, 0.6]] + [2, -1]
    y = true[group, 0] + true[group, 1] * x + rng.normal(0, 1, rows)
    group, x = pm.Data("g", group), pm.Data("x", x)
    factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    effect = pm.Normal("mean", 0, 5, shape=2) + pm.Normal("z", shape=(groups, 2)) @ factor.T
    pm.Normal("y", effect[group, 0] + effect[group, 1] * x, pm.HalfNormal("noise"), observed=y)


@_model
def covariance(rng, rows=200, size=4):
    y = rng.normal(size=(rows, size)) @ (np.eye(size) + 0.3 * rng.normal(size=(size, size)))
    spread = pm.HalfNormal.dist(2, shape=size)
    factor, _, _ = pm.LKJCholeskyCov("factor", n=size, eta=1.5, sd_dist=spread)
    pm.MvNormal("y", pm.Normal("mean", shape=size), chol=factor, observed=y)


@_model
def gaussian_process(rng, rows=80):
    x = np.sort(rng.uniform(0, 10, rows))
    y = np.sin(x) + 0.3 * np.cos(3 * x) + rng.normal(0, 0.3, rows)
    length, height = pm.Gamma("length", 4, 3), pm.LogNormal("height", 0, 0.5)
    process = pm.gp.Marginal(cov_func=height**2 * pm.gp.cov.Matern52(1, ls=length))
    process.marginal_likelihood("y", pm.Data("x", x[:, None]), y, sigma=pm.HalfNormal("noise"))


@_model
def latent_process(rng, rows=20):
    x = np.linspace(0, 10, rows)
    length, height = pm.LogNormal("length", 0.5, 0.2), pm.LogNormal("height", 0, 0.2)
    f = pm.gp.Latent(cov_func=height**2 * pm.gp.cov.ExpQuad(1, ls=length)).prior("f", x[:, None])
    pm.Poisson("y", pt.exp(f), observed=rng.poisson(np.exp(np.sin(x))))


@_model
def hilbert_process(rng, rows=300):
    x = rng.uniform(-3, 3, rows)
    length, height = pm.LogNormal("length", 0, 0.2), pm.LogNormal("height", 0, 0.3)
    process = pm.gp.HSGP(m=[20], c=2, cov_func=height**2 * pm.gp.cov.Matern32(1, ls=length))
    y = np.sin(2 * x) + rng.normal(0, 1, rows)
    pm.Normal("y", process.prior("f", x[:, None]), pm.HalfNormal("noise"), observed=y)


@_model
def censored(rng, rows=400):
    """Weibull survival times, of which those beyond the study's end are unknown."""
    x = rng.normal(size=rows)
    y = np.minimum(np.exp(1 + 0.5 * x) * rng.weibull(1.5, rows), 4)
    scale = pt.exp(pm.Normal("a", 0, 2) + pm.Normal("b") * pm.Data("x", x))
    pm.Censored("y", pm.Weibull.dist(pm.LogNormal("k", 0, 0.5), scale), None, 4, observed=y)


@_model
def truncated(rng, rows=400):
    x = rng.normal(size=rows)
    y = rng.normal(0.5 + x, 1)
    seen = (y > -1) & (y < 2.5)
    mean = pm.Normal("a") + pm.Normal("b") * x[seen]
    pm.Truncated(
        "y", pm.Normal.dist(mean, pm.LogNormal("noise", 0, 0.5)), -1, 2.5, observed=y[seen]
    )


@_model
def ordinal(rng, rows=500):
    x = rng.normal(size=(rows, 3))
    y = np.digitize(x @ [1, -0.5, 0.3] + rng.logistic(size=rows), [-1.5, -0.3, 0.8, 2])
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", 0, 3, shape=4, transform=ordered, initval=[-2, -1, 1, 2])
    eta = pm.Data("x", x) @ pm.Normal("b", shape=3)
    pm.OrderedLogistic("y", eta=eta, cutpoints=cuts, observed=y, compute_p=False)


@_model
def zero_inflated(rng, rows=600):
    x = rng.normal(size=rows)
    y = rng.poisson(np.exp(1 + 0.5 * x)) * rng.binomial(1, 0.7, rows)
    rate = pt.exp(pm.Normal("a", 0, 2) + pm.Normal("b") * pm.Data("x", x))
    pm.ZeroInflatedPoisson("y", pm.Beta("share", 2, 2), rate, observed=y)


@_model
def volatility(rng, steps=100):
    """The log variance is a random walk."""
    y = rng.normal(0, np.exp(np.cumsum(rng.normal(0, 0.2, steps)) / 2))
    walk = pm.LogNormal("step", -1.5, 0.3) * pt.cumsum(pm.Normal("z", shape=steps))
    pm.Normal("y", 0, pt.exp((pm.Normal("level") + walk) / 2), observed=y)


@_model
def garch(rng, steps=500):
    y, variance = np.zeros(steps), 1.0
    for t in range(steps):
        y[t] = rng.normal(0, np.sqrt(variance))
        variance = 0.2 + 0.3 * y[t] ** 2 + 0.5 * variance
    omega, alpha = pm.HalfNormal("omega"), pm.Uniform("alpha", 0, 1)
    pm.GARCH11("y", omega, alpha, pm.Uniform("beta", 0, 1 - alpha), 1.0, observed=y)


@_model
def arma(rng, steps=300):
    """ARMA(1, 2), whose errors look two steps back."""
    noise, y = rng.normal(0, 0.5, steps), np.zeros(steps)
    for t in range(2, steps):
        y[t] = 0.2 + 0.6 * y[t - 1] + noise[t] + 0.4 * noise[t - 1] + 0.2 * noise[t - 2]
    level, ar = pm.Normal("level"), pm.Uniform("ar", -1, 1)
    ma = pm.Uniform("ma", [0, 0], [0.8, 0.5])

    def step(before, now, error2, error1, level, ar, ma):
        return now - level - ar * before - ma[0] * error1 - ma[1] * error2

    errors = _scan(
        step,
        sequences=[{"input": pm.Data("y", y), "taps": [-1, 0]}],
        outputs_info=[{"initial": pt.zeros(2), "taps": [-2, -1]}],
        non_sequences=[level, ar, ma],
    )
    pm.Potential("fit", pm.logp(pm.Normal.dist(0, pm.HalfNormal("noise")), errors))


@_model
def smoothing(rng, steps=200):
    """Holt's linear trend."""
    y = np.cumsum(np.cumsum(rng.normal(0, 0.05, steps)) + rng.normal(0, 0.3, steps))
    y += rng.normal(0, 0.5, steps)
    alpha, beta = pm.Beta("alpha", 2, 2), pm.Beta("beta", 2, 5)

    def step(seen, level, trend, alpha, beta):
        following = alpha * seen + (1 - alpha) * (level + trend)
        return following, beta * (following - level) + (1 - beta) * trend, level + trend

    start = [pm.Normal("level"), pm.Normal("trend"), None]
    *_, forecast = _scan(step, sequences=[y], outputs_info=start, non_sequences=[alpha, beta])
    pm.Normal("y", forecast, pm.HalfNormal("noise"), observed=y)


@_model
def hidden_markov(rng, steps=300):
    """Three states, summed out by the forward algorithm."""
    state = np.cumsum(rng.choice(3, steps, p=[0.8, 0.1, 0.1])) % 3
    y = pm.Data("y", rng.normal(3.0 * state - 3, 0.8))
    ordered = pm.distributions.transforms.ordered
    mean = pm.Normal("mean", [-3, 0, 3], 0.5, transform=ordered, initval=[-3, 0, 3])
    moves = pm.Dirichlet("moves", 1 + 4 * np.eye(3))
    emission = pm.logp(pm.Normal.dist(mean, pm.LogNormal("noise", 0, 0.3)), y[:, None])
    forward = _scan(
        lambda seen, before, moves: seen + pt.logsumexp(before[:, None] + moves, axis=0),
        sequences=[emission[1:]],
        outputs_info=[emission[0] - np.log(3)],
        non_sequences=[pt.log(moves)],
    )
    pm.Potential("fit", pt.logsumexp(forward[-1]))


@_model
def kalman(rng, steps=150):
    """A local linear trend, filtered."""
    y = np.cumsum(np.cumsum(rng.normal(0, 0.1, steps)) + rng.normal(0, 0.4, steps))
    y += rng.normal(0, 0.6, steps)
    move = np.array([[1.0, 1], [0, 1]])
    drift, noise = pm.LogNormal("drift", -1.5, 0.5, shape=2), pm.LogNormal("noise", -0.5, 0.5)

    def step(seen, mean, spread, drift, noise):
        mean, spread = move @ mean, move @ spread @ move.T + pt.diag(drift**2)
        error, variance = seen - mean[0], spread[0, 0] + noise**2
        gain = spread[:, 0] / variance
        fit = -(pt.log(2 * np.pi * variance) + error**2 / variance) / 2
        return mean + gain * error, spread - pt.outer(gain, gain) * variance, fit

    start = [pt.zeros(2), pt.eye(2), None]
    *_, fit = _scan(step, sequences=[y], outputs_info=start, non_sequences=[drift, noise])
    pm.Potential("fit", fit)
