"""The arguments and the result of `steppe.pymc.sample`."""

import os
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import arviz
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray
from pymc.exceptions import SamplingError
from pytensor.graph.op import Op

import steppe
from steppe import mcmc
from steppe.pymc import TranslationError, sample

X = np.linspace(-1, 1, 12)
Y = 1 + 2 * X + np.cos(np.arange(12) * 2.0) / 3
SHORT = {"draws": 20, "tune": 50, "chains": 2, "random_seed": 0}


def regression():
    with pm.Model(coords={"term": ["constant", "slope"], "row": range(12)}) as model:
        x, y = pm.Data("x", X, dims="row"), pm.Data("seen", Y, dims="row")
        noise = pm.HalfNormal("noise", pm.Data("scale", 1.0))
        b = pm.Normal("b", 0, 5, dims="term")
        mean = pm.Deterministic("mean", b[0] + b[1] * x, dims="row")
        pm.Deterministic("fixed", x.sum())
        pm.Normal("y", mean, noise, observed=y, shape=x.shape, dims="row")
    return model


def group(result, name):
    found = result[name]
    return found.to_dataset() if isinstance(found, xarray.DataTree) else found


def groups(result):
    return set(result.children if isinstance(result, xarray.DataTree) else result.groups())


@pytest.mark.filterwarnings("ignore")
def test_the_result_is_laid_out_as_pymcs():
    options = SHORT | {"model": regression(), "discard_tuned_samples": False}
    options["idata_kwargs"] = {
        "log_likelihood": True,
        "log_prior": True,
        "include_transformed": True,
    }
    ours = sample(**options)
    theirs = pm.sample(**options, nuts_sampler="pymc", cores=1, quiet=True)
    assert type(ours) is type(theirs)
    assert groups(ours) == groups(theirs)
    for name in ("observed_data", "constant_data"):
        xarray.testing.assert_equal(group(ours, name), group(theirs, name))
    for name in ("posterior", "warmup_posterior", "log_likelihood", "log_prior"):
        a, b = group(ours, name), group(theirs, name)
        xarray.testing.assert_equal(xarray.zeros_like(a), xarray.zeros_like(b))
    wanted = (
        "lp energy diverging acceptance_rate step_size n_steps tree_depth reached_max_treedepth"
    )
    for name in wanted.split():
        assert ours.sample_stats[name].shape == theirs.sample_stats[name].shape
    assert ours.posterior.attrs["tuning_steps"] == 50
    assert ours.posterior.attrs["sampling_time"] > 0


def test_what_is_stored_follows_from_the_draws():
    with regression() as model:
        wishes = {"log_likelihood": ["y"], "log_prior": True, "include_transformed": True}
        result = sample(**SHORT, idata_kwargs=wishes)
        drawn = result.posterior.isel(chain=1, draw=7)
        np.testing.assert_allclose(drawn["mean"], drawn["b"].values @ [np.ones(12), X])
        point = {value.name: drawn[value.name].values for value in model.value_vars}
        np.testing.assert_allclose(result.sample_stats["lp"][1, 7], model.compile_logp()(point))
        options = {"extend_inferencedata": False, "progressbar": False}
        for name in ("log_likelihood", "log_prior"):
            computed = getattr(pm.stats, f"compute_{name}")(result, **options)
            xarray.testing.assert_allclose(group(result, name), computed)


def test_vectors_flags_and_counts_are_stored():
    with pm.Model(coords={"row": range(3), "axis": ["u", "v"]}):
        mean = pm.Normal("mean", dims="axis")
        pm.Deterministic("above", mean > 0, dims="axis")
        pm.Deterministic("larger", pt.argmax(mean))
        pm.MvNormal("y", mean, np.eye(2), observed=np.ones((3, 2)), dims=("row", "axis"))
        result = sample(**SHORT, idata_kwargs={"log_likelihood": True})
    assert result.log_likelihood["y"].dims == ("chain", "draw", "row")
    xarray.testing.assert_identical(
        result.posterior["above"].rename("mean"), result.posterior["mean"] > 0
    )
    np.testing.assert_array_equal(
        result.posterior["larger"], result.posterior["mean"].argmax("axis")
    )


def test_predictive_sampling_and_arviz_take_the_result():
    with regression():
        result = sample(200, tune=200, chains=2, random_seed=0)
        pm.set_data({"x": [0.0, 3.0], "seen": [0.0, 0.0]}, coords={"row": [0, 1]})
        found = pm.sample_posterior_predictive(
            result, predictions=True, random_seed=0, progressbar=False
        )
    np.testing.assert_allclose(found.predictions["y"].mean(("chain", "draw")), [1, 7], atol=0.5)
    assert "b[slope]" in arviz.summary(result, var_names=["b"]).index


def test_new_data_is_sampled_without_compiling():
    with regression():
        sample(**SHORT)
        before = steppe.config.counters().programs_compiled
        pm.set_data({"x": -X, "seen": Y + 10, "scale": 0.7})
        result = sample(**SHORT)
        assert steppe.config.counters().programs_compiled == before
        np.testing.assert_allclose(
            result.posterior["b"].mean(("chain", "draw")), [11, -2], atol=0.3
        )
        pm.set_data({"x": X[:9], "seen": Y[:9]}, coords={"row": range(9)})
        assert sample(**SHORT).posterior["mean"].shape == (2, 20, 9)


def test_a_model_that_grows_is_translated_again():
    with pm.Model():
        x = pm.Normal("x")
        sample(**SHORT)
        pm.Potential("pull", -100 * (x - 5) ** 2)
        assert sample(**SHORT).posterior["x"].mean() > 4.5


def test_missing_data_is_imputed():
    with pm.Model(), pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Normal("m"), observed=[1, np.nan, 3])
        drawn = sample(**SHORT).posterior
    assert (drawn["y"][..., 0] == 1).all()
    np.testing.assert_array_equal(drawn["y"][..., 1], drawn["y_unobserved"][..., 0])


@pytest.mark.parametrize("seed", [lambda: 3, lambda: [3, 4], lambda: np.random.default_rng(3)])
def test_a_seed_fixes_the_draws(seed):
    model = regression()
    first, again, other = (
        sample(**SHORT | {"random_seed": each}, model=model).posterior["b"].values
        for each in (seed(), seed(), None)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).all()


def test_var_names_choose_what_is_stored():
    with regression():
        assert set(sample(**SHORT).posterior.data_vars) == {"b", "noise", "mean", "fixed"}
        assert set(sample(**SHORT, var_names=["mean"]).posterior.data_vars) == {"mean"}


def test_initial_values_for_all_chains_or_each():
    with pm.Model():
        x = pm.NormalMixture("x", [0.5, 0.5], [-50, 50], 1, initval=50)

        def sides(**options):
            drawn = sample(**SHORT, **options).posterior["x"].values
            return np.sign(drawn.mean(1)).tolist()

        assert sides() == [1, 1]
        assert sides(initvals={"x": -50}) == [-1, -1]
        assert sides(initvals=[{x: -50}, None]) == [-1, 1]


def test_options_of_nuts():
    with regression():
        long = SHORT | {"tune": 300}
        low, high = (sample(**long, target_accept=p).sample_stats for p in (0.6, 0.99))
        assert high["step_size"].max() < low["step_size"].min()
        stats = sample(**SHORT, nuts={"max_treedepth": 1}, quiet=True).sample_stats
        assert stats["tree_depth"].max() == 1
        threads = steppe.config.threads()
        result = sample(5, tune=20, cores=1, init="jitter+adapt_full", nuts_sampler="nutpie")
        assert result.posterior.sizes["chain"] == 2
        assert steppe.config.threads() == threads


def test_warnings_are_in_pymcs_terms_and_can_be_turned_off():
    with regression():
        options = SHORT | {"max_treedepth": 1}
        with pytest.warns(mcmc.SamplingWarning, match="higher max_treedepth") as caught:
            sample(**options)
        assert caught[0].filename == __file__
        with warnings.catch_warnings():
            warnings.simplefilter("error", mcmc.SamplingWarning)
            sample(**options, compute_convergence_checks=False)


def test_a_start_on_a_cusp_is_jittered():
    with pm.Model():
        x = pm.Normal("x", shape=2)
        pm.Potential("distance", -pt.sqrt(pt.sum(x**2)))
        assert np.isfinite(sample(**SHORT).sample_stats["lp"]).all()


def test_an_impossible_start_names_the_variable():
    with pm.Model(), pytest.raises(SamplingError, match="-inf for 'y'"):
        pm.Exponential("y", pm.HalfNormal("rate"), observed=[-1.0])
        sample(**SHORT)


def test_a_discrete_variable_is_named():
    with pm.Model(), pytest.raises(TranslationError, match="discrete 'count'"):
        pm.Normal("x", pm.Poisson("count", 3))
        sample()


class Doubling(Op):
    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(2 * inputs[0])


def test_an_op_in_python_may_work_on_data_alone():
    with pm.Model():
        x = pm.Normal("x", Doubling()(pm.Data("centre", 20.0)))
        assert abs(sample(**SHORT).posterior["x"].mean() - 40) < 2
        pm.Deterministic("twice", Doubling()(x))
        with pytest.raises(TranslationError, match="in 'twice'.* the op Doubling"):
            sample()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"var_names": ["y"]}, ValueError, r"var_names names \['y'\]"),
        ({"init": "advi"}, ValueError, "init must be"),
        ({"initvals": [{}]}, ValueError, "1 entries, but there are 2"),
        ({"return_inferencedata": False}, ValueError, "only return_inferencedata=True"),
        ({"target_acept": 0.9}, TypeError, "no option 'target_acept'"),
        ({"target_accept": 0.9, "nuts": {"target_accept": 0.8}}, ValueError, "twice"),
        ({"target_accept": 2}, ValueError, "target_accept"),
        ({"idata_kwargs": {"likelihood": True}}, TypeError, "likelihood"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        sample(**SHORT | options, model=regression())


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pymc_model.py"))
    assert "effect[A]" in capsys.readouterr().out


def test_neither_a_compiler_nor_numba_is_used(tmp_path):
    """With PyTensor's default settings, and a compiler that leaves a mark."""
    compiler = tmp_path / "g++"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *-o*) touch {tmp_path}/ran; exit 1;; esac\n')
    compiler.chmod(0o755)
    script = """if True:
        import sys
        from bench.workloads.pymc_models import build
        from steppe.pymc import sample
        for name in ("lkj", "garch", "gaussian_process"):
            sample(5, tune=5, model=build(name), idata_kwargs={"log_likelihood": True})
        assert not any(name.startswith("pytensor.link.numba.dispatch") for name in sys.modules)
    """
    environment = os.environ | {
        "PYTENSOR_FLAGS": f"cxx={compiler},base_compiledir={tmp_path}",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not (tmp_path / "ran").exists()
