"""Fits a hierarchical regression by NUTS, and draws its traces and posteriors.

python examples/sleep_study.py [PICTURE]    # needs matplotlib, which the [arviz] extra brings

Eighteen people slept three hours a night, and their mean reaction time was measured on ten days.
Each has a baseline and a slope of their own, which come from one population and may be correlated.

The data are from Belenky, Wesensten, Thorne, Thomas, Sing, Redmond, Russo and Balkin (2003),
"Patterns of performance degradation and restoration during sleep restriction and subsequent
recovery", Journal of Sleep Research 12, 1-12, as the R package lme4 gives them in `sleepstudy`.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import steppe.numpy as xp
from steppe import mcmc
from steppe.mcmc import logp

DAYS = np.arange(10.0)
# A row for each person, rounded to whole milliseconds.
REACTIONS = np.array(
    [
        [250, 259, 251, 321, 357, 415, 382, 290, 431, 466],
        [223, 205, 203, 205, 208, 216, 214, 218, 224, 237],
        [199, 194, 234, 233, 229, 220, 235, 256, 261, 248],
        [322, 300, 284, 285, 286, 298, 280, 318, 305, 354],
        [288, 285, 302, 320, 316, 293, 290, 335, 294, 372],
        [235, 243, 273, 310, 317, 310, 454, 347, 330, 254],
        [284, 290, 277, 300, 297, 338, 332, 349, 333, 362],
        [265, 276, 243, 255, 279, 284, 306, 332, 336, 377],
        [242, 274, 254, 271, 251, 255, 245, 235, 236, 237],
        [312, 314, 292, 346, 366, 392, 404, 417, 456, 459],
        [236, 230, 239, 255, 251, 270, 282, 308, 336, 352],
        [256, 243, 256, 256, 269, 330, 379, 363, 394, 389],
        [251, 300, 270, 281, 272, 305, 288, 267, 322, 348],
        [222, 298, 327, 347, 349, 353, 354, 360, 376, 389],
        [272, 268, 257, 278, 315, 317, 298, 348, 340, 367],
        [225, 235, 239, 240, 268, 344, 281, 348, 365, 372],
        [270, 272, 278, 282, 279, 285, 259, 305, 351, 369],
        [269, 273, 298, 311, 287, 330, 334, 343, 369, 364],
    ]
)
PEOPLE = len(REACTIONS)
POPULATION = {
    "baseline": "Baseline (ms)",
    "slope": "Slope (ms a day)",
    "baseline_sd": "Sd of baselines",
    "slope_sd": "Sd of slopes",
    "correlation": "Their correlation",
    "noise": "Noise (ms)",
}


def personal_lines(p):
    """A baseline and a slope for each person, in the non-centred form that avoids a funnel."""
    return p["mean"] + p["spread"] * (p["scores"] @ p["factor"].T)


def log_density(p):
    lines = personal_lines(p)
    return (
        logp.normal(p["mean"], [250, 0], [100, 30]).sum()
        + logp.half_normal(p["spread"], [50, 20]).sum()
        + logp.lkj_cholesky(p["factor"], 2)
        + logp.half_normal(p["noise"], 50)
        + logp.normal(p["scores"]).sum()
        + logp.normal(REACTIONS, lines[:, :1] + lines[:, 1:] * DAYS, p["noise"]).sum()
    )


def quantities(p):
    values = [*xp.unstack(p["mean"]), *xp.unstack(p["spread"]), p["factor"][1, 0], p["noise"]]
    return dict(zip(POPULATION, values, strict=True)) | {"slopes": personal_lines(p)[:, 1]}


def plot(draws, summary) -> Figure:
    figure = Figure(figsize=(13, 8.5), layout="constrained")
    grid = figure.add_gridspec(len(POPULATION), 3, width_ratios=[3, 2, 2.5])
    for row, (name, label) in enumerate(POPULATION.items()):
        trace, posterior = figure.add_subplot(grid[row, 0]), figure.add_subplot(grid[row, 1])
        trace.plot(draws[name].T, linewidth=0.4, alpha=0.7)
        trace.set(ylabel=label, xmargin=0, title="" if row else "Traces of four chains")
        posterior.hist(draws[name].T, bins=40, histtype="step")
        posterior.axvspan(summary[name].q5, summary[name].q95, color="0.92", zorder=0)
        posterior.set(yticks=[], title="" if row else "Posteriors, with 90% intervals")

    alone = np.polyfit(DAYS, REACTIONS.T, 1)[0]
    order, slopes = np.argsort(alone), summary["slopes"]
    people = figure.add_subplot(grid[:, 2])
    people.axvline(summary["slope"].mean, color="0.6", linestyle="--", label="Population's mean")
    people.hlines(range(PEOPLE), slopes.q5[order], slopes.q95[order])
    people.plot(slopes.median[order], range(PEOPLE), "o", label="Posterior, with 90% interval")
    people.plot(alone[order], range(PEOPLE), "kx", label="Least squares, one person alone")
    people.set(title="Each person's slope", xlabel="ms a day", ylabel="Person")
    people.set_yticks(range(PEOPLE), order + 1)
    people.legend(loc="upper left", fontsize="small")
    return figure


def main() -> None:
    run = mcmc.sample(
        log_density,
        init={
            "mean": np.array([250.0, 0.0]),
            "spread": np.array([20.0, 5.0]),
            "factor": np.eye(2),
            "noise": 30.0,
            "scores": np.zeros((PEOPLE, 2)),
        },
        constraints={
            "spread": mcmc.positive(),
            "factor": mcmc.correlation_cholesky(),
            "noise": mcmc.positive(),
        },
        keep=quantities,
        draws=2000,
        target_accept=0.95,
        seed=0,
    )
    summary = run.summary()
    print(summary)
    path = sys.argv[1] if len(sys.argv) > 1 else "sleep_study.png"
    plot(run.draws, summary).savefig(path, dpi=100)
    print(f"The plots are in {path}")


if __name__ == "__main__":
    main()
