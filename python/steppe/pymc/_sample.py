"""The entry point, which maps `pm.sample`'s arguments to those of steppe's sampler."""

import contextlib
import functools
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pymc
import pytensor
from pymc.exceptions import SamplingError
from pymc.util import get_random_generator

from steppe import config, mcmc, name_scope
from steppe.pymc import _density, _graphs, _result, _start
from steppe.pymc._density import Point
from steppe.pymc._evaluation import TranslationError

# For each `init`, the metric and how far the starts are jittered.
_INITS: dict[str, tuple[Any, float]] = {
    "auto": ("auto", 1),
    "jitter+adapt_diag": ("diagonal", 1),
    "jitter+adapt_diag_grad": ("diagonal", 1),
    "adapt_diag": ("diagonal", 0),
    "jitter+adapt_full": ("dense", 1),
    "adapt_full": ("dense", 0),
}
# These options choose among PyMC's own ways to compile, run and report.
_IGNORED = set(
    "nuts_sampler backend compile_kwargs mp_ctx blas_cores n_init progressbar_theme "
    "keep_warning_stat".split()
)
# These options are accepted only with their defaults.
_FIXED = {"step": None, "trace": None, "callback": None, "return_inferencedata": True}
_IDATA_KEYS = {
    "log_likelihood",
    "log_prior",
    "include_transformed",
    "coords",
    "dims",
    "save_warmup",
}
# PyTensor then folds constants and finds the initial point in Python, with no compiler, and does
# not note a stack for each node.
_PYTENSOR_FLAGS = {"cxx": "", "mode": "FAST_COMPILE", "traceback__limit": 0}
# The sampler's warnings, in terms of what this function takes and gives.
_REWORDED = {
    "run.stats": "sample_stats",
    "run.summary()": "arviz.summary",
    "max_tree_depth": "max_treedepth",
    "metric='dense'": "init='jitter+adapt_full'",
    "give bounded parameters a constraint, or ": "",
    ", and `run.resume(draws)` goes on from there": "",
}


def sample(
    draws: int = 1000,
    *,
    tune: int | None = 1000,
    chains: int | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool | str = True,
    quiet: bool = False,
    var_names: Sequence[str] | None = None,
    initvals: Mapping[Any, Any] | Sequence[Mapping[Any, Any] | None] | None = None,
    init: str = "auto",
    jitter_max_retries: int = 10,
    discard_tuned_samples: bool = True,
    compute_convergence_checks: bool = True,
    idata_kwargs: Mapping[str, Any] | None = None,
    model: Any = None,
    **options: Any,
) -> Any:
    """Samples a PyMC model with steppe's NUTS, and returns what `pm.sample` would.

    Args:
        draws: the number of draws to store for each chain.
        tune: iterations of the warm-up.
        chains: by default `cores`, but at least 2.
        cores: the most threads to use. By default all threads are used, for at most 4 chains.
        random_seed: an integer, a list of them, or a NumPy generator.
        progressbar: whether to show a bar in a terminal or a notebook, after half a second.
        quiet: turns off the progress bar and the warnings.
        var_names: the free variables and deterministics to store. By default all.
        initvals: initial values by variable or name, or a list of such for each chain.
        init: "auto", "adapt_diag" or "adapt_full"; the last two also with "jitter+" before them.
        jitter_max_retries: how many points near an invalid initial point are tried.
        discard_tuned_samples: if false, the result has the `warmup_` groups.
        compute_convergence_checks: whether to warn of divergences and poor mixing.
        idata_kwargs: `log_likelihood` and `log_prior`, each True or a list of names;
            `include_transformed`; and further `coords` and `dims`.
        model: by default the model of the enclosing `with` block.
        options: `target_accept` and `max_treedepth`, by themselves or in `nuts={...}`.

    Raises:
        TranslationError: for a discrete free variable, or an op that steppe does not have.
    """
    model = pymc.modelcontext(model)
    _check_variables(model)
    idata_kwargs = dict(idata_kwargs or {})
    if unknown := sorted(idata_kwargs.keys() - _IDATA_KEYS):
        raise TypeError(f"sample: idata_kwargs takes {sorted(_IDATA_KEYS)}, not {unknown}")
    if init.lower() not in _INITS:
        raise ValueError(f"sample: init must be one of {', '.join(_INITS)}, not {init!r}")
    metric, jitter = _INITS[init.lower()]
    rng = get_random_generator(random_seed)
    chains = max(2, cores or min(4, config.threads())) if chains is None else chains
    settings: dict[str, Any] = _nuts_options(options) | {
        "draws": draws,
        "warmup": 1000 if tune is None else tune,
        "chains": chains,
        "seed": int(rng.integers(2**63)),
        "metric": metric,
        "init_jitter": jitter,
        "keep_warmup": idata_kwargs.get("save_warmup", not discard_tuned_samples),
        "progress": None if progressbar and not quiet else False,
    }
    own = [initvals] if initvals is None or isinstance(initvals, Mapping) else list(initvals)
    if isinstance(initvals, Sequence) and len(own) != chains:
        raise ValueError(f"sample: initvals has {len(own)} entries, but there are {chains} chains")

    with pytensor.config.change_flags(**_PYTENSOR_FLAGS), _threads(cores):
        groups = _groups(model, var_names, idata_kwargs)
        kept = {
            _result.key_of(group, name): graph
            for group, graphs in groups.items()
            for name, graph in graphs.items()
        }
        points = [_start.initial_point(model, values, rng) for values in own]

        def run_from(points: list[Point]) -> mcmc.Run:
            # Without a scope the caller's line would be part of the program.
            with name_scope("pymc"):
                return mcmc.sample(
                    functools.partial(_density.log_density, model),
                    points[0],
                    starts=points if len(points) > 1 else None,
                    keep=functools.partial(_density.values, model, kept),
                    **settings,
                )

        began = time.perf_counter()
        with _reworded_warnings(compute_convergence_checks and not quiet):
            try:
                run = run_from(points)
            except ValueError:
                if all(_start.is_valid(model, point) for point in points):
                    raise
                run = None
            if run is None:
                tries = jitter_max_retries
                run = run_from([_start.valid_near(model, p, jitter, tries, rng) for p in points])
    attrs = {"sampling_time": time.perf_counter() - began, "tuning_steps": settings["warmup"]}
    names = {group: list(graphs) for group, graphs in groups.items()}
    return _result.inference_data(model, run, names, idata_kwargs, attrs)


def _check_variables(model: Any) -> None:
    if not model.free_RVs:
        raise SamplingError("sample: the model has no free variables")
    if discrete := [model.values_to_rvs[value].name for value in model.discrete_value_vars]:
        raise TranslationError(
            f"sample: NUTS cannot draw the discrete {', '.join(map(repr, discrete))}. Sum such "
            "variables out, as `pm.Mixture` does, or use `pm.sample`"
        )


def _nuts_options(options: dict[str, Any]) -> dict[str, Any]:
    nested = [options.pop(name, None) or {} for name in ("nuts", "nuts_sampler_kwargs")]
    names = {"target_accept": "target_accept"} | dict.fromkeys(
        ("max_treedepth", "maxdepth", "max_tree_depth"), "max_tree_depth"
    )
    found = {}
    for name, value in (item for given in (options, *nested) for item in given.items()):
        if name in names:
            if names[name] in found:
                raise ValueError(f"sample: {name} is given twice")
            found[names[name]] = value
        elif name in _FIXED:
            if value is not _FIXED[name]:
                raise ValueError(f"sample: steppe's sampler takes only {name}={_FIXED[name]}")
        elif name not in _IGNORED:
            raise TypeError(f"sample: steppe's sampler has no option {name!r}")
    return found


def _groups(
    model: Any, var_names: Sequence[str] | None, idata_kwargs: dict[str, Any]
) -> dict[str, _graphs.Named]:
    """The graphs of what each group of the result stores of a draw."""
    plain = [rv for rv in model.free_RVs if model.rvs_to_transforms[rv] is None]
    others = [rv for rv in model.free_RVs if rv not in plain] + model.deterministics
    names = [each.name for each in _chosen("var_names", var_names or True, plain + others)]
    if idata_kwargs.get("include_transformed"):
        names += [value.name for value in model.value_vars if value.name not in names]
    groups = {"posterior": _graphs.quantities(model, names)}
    for group, variables in ("log_likelihood", model.observed_RVs), ("log_prior", model.free_RVs):
        if idata_kwargs.get(group):
            groups[group] = _graphs.pointwise(model, _chosen(group, idata_kwargs[group], variables))
    return groups


def _chosen(argument: str, names: Any, variables: list[Any]) -> list[Any]:
    if names is True:
        return variables
    names = {names} if isinstance(names, str) else set(names)
    valid = [each.name for each in variables]
    if unknown := names.difference(valid):
        raise ValueError(f"sample: {argument} names {sorted(unknown)}, but may only name {valid}")
    return [each for each in variables if each.name in names]


@contextlib.contextmanager
def _threads(most: int | None) -> Iterator[None]:
    before = config.threads()
    if most is None or most >= before:
        yield
        return
    config.set_threads(most)
    try:
        yield
    finally:
        config.set_threads(before)


@contextlib.contextmanager
def _reworded_warnings(of_convergence: bool) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", mcmc.SamplingWarning)
        yield
    for each in caught:
        text = str(each.message)
        if each.category is not mcmc.SamplingWarning:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
        elif of_convergence or "interrupted" in text:
            for old, new in _REWORDED.items():
                text = text.replace(old, new)
            warnings.warn(text, mcmc.SamplingWarning, stacklevel=4)
