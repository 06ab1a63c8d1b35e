"""Diagnostics of arrays of shape (chains, draws, ...), and summaries of nests of them."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from steppe._engine import Tensor, diagnostics
from steppe.typing import Array

# A longer table shows only its ends and its worst rows.
_MAX_ROWS = 60


def rhat(draws: npt.ArrayLike) -> Array:
    """The rank-normalised split R-hat of each quantity. Above 1.01, the chains disagree."""
    return _fields(diagnostics.rhat, draws)[0]


def ess_bulk(draws: npt.ArrayLike) -> Array:
    """The effective sample size of each quantity's normalised ranks."""
    return _fields(diagnostics.ess_bulk, draws)[0]


def ess_tail(draws: npt.ArrayLike) -> Array:
    """The smaller of the effective sample sizes of each quantity's 5% and 95% quantiles."""
    return _fields(diagnostics.ess_tail, draws)[0]


def mcse_mean(draws: npt.ArrayLike) -> Array:
    """The Monte Carlo standard error of each quantity's mean."""
    return _fields(diagnostics.mcse_mean, draws)[0]


def mcse_sd(draws: npt.ArrayLike) -> Array:
    """The Monte Carlo standard error of each quantity's standard deviation."""
    return _fields(diagnostics.mcse_sd, draws)[0]


def quick_mixing(draws: npt.ArrayLike) -> tuple[Array, Array]:
    """The split R-hat and the effective sample size of the raw values, without ranking them."""
    rhats, sizes = _fields(diagnostics.quick_mixing, draws)
    return rhats, sizes


class Statistics(NamedTuple):
    """One parameter's statistics. Each field has the parameter's shape."""

    mean: Array
    sd: Array
    q5: Array
    median: Array
    q95: Array
    mcse_mean: Array
    mcse_sd: Array
    ess_bulk: Array
    ess_tail: Array
    rhat: Array


class Summary(Mapping[str, Statistics]):
    """The statistics of each parameter, by name. `summary["beta[2]"]` gives one element's."""

    def __init__(self, parameters: dict[str, Statistics]) -> None:
        self._parameters = parameters

    def __getitem__(self, name: str) -> Statistics:
        if name in self._parameters:
            return self._parameters[name]
        base, _, subscript = str(name).rpartition("[")
        try:
            index = tuple(int(number) for number in subscript.removesuffix("]").split(","))
            return Statistics(*(field[index] for field in self._parameters[base]))
        except (KeyError, IndexError, ValueError):
            names = ", ".join(islice(self, 10)) + (", ..." if len(self) > 10 else "")
            raise KeyError(f"no {name!r} among the parameters {names}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters)

    def __len__(self) -> int:
        return len(self._parameters)

    def columns(self) -> dict[str, Array]:
        """The whole table as a dict of columns, with a row for each element, for pandas."""
        labels = [
            f"{name}[{','.join(map(str, index))}]" if index else name
            for name, statistics in self.items()
            for index in np.ndindex(statistics.mean.shape)
        ]
        return {"name": np.array(labels)} | {
            field: np.concatenate([[], *(np.ravel(getattr(s, field)) for s in self.values())])
            for field in Statistics._fields
        }

    def table(self, max_rows: int | None = None) -> str:
        """The table as text. Beyond `max_rows`, it shows the ends and the rows that mixed worst."""
        columns = self.columns()
        count = len(columns["name"])
        shown = list(range(count))
        if max_rows is not None and count > max_rows:
            share = max_rows // 4
            worst = [np.argsort(-columns["rhat"])[:share], np.argsort(columns["ess_bulk"])[:share]]
            shown = sorted({*shown[:share], *shown[count - share :], *np.concatenate(worst)})
        rows = [["", *Statistics._fields]]
        for i in shown:
            row = Statistics(*(columns[field][i] for field in Statistics._fields))
            rows.append([columns["name"][i], *_cells(row)])
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        if len(shown) < count:
            lines.append(
                f"The ends and the worst mixed of {count:,} rows. table() gives all of them."
            )
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.table(_MAX_ROWS)


def summarize(draws: Any) -> Summary:
    """The statistics of an array of (chains, draws, ...), or of a nest of such arrays.

    A lone array is named "x". The keys of a nest are joined by dots.
    """
    return Summary(
        {
            name: Statistics(*_fields(diagnostics.summarize, array))
            for name, array in named_arrays(draws)
        }
    )


def to_arviz(
    draws: Any,
    stats: Mapping[str, npt.ArrayLike] | None = None,
    warmup_draws: Any = None,
    warmup_stats: Mapping[str, npt.ArrayLike] | None = None,
) -> Any:
    """Converts draws and statistics to ArviZ's data structure.

    The groups are `posterior`, `sample_stats`, `warmup_posterior` and `warmup_sample_stats`.
    """
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz needs ArviZ: install steppe's [arviz] extra") from error
    groups = {"posterior": dict(named_arrays(draws))}
    others = {
        "sample_stats": stats,
        "warmup_posterior": warmup_draws,
        "warmup_sample_stats": warmup_stats,
    }
    groups |= {name: found for name, nest in others.items() if (found := dict(named_arrays(nest)))}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, save_warmup=True)
    return arviz.from_dict(groups, save_warmup=True)


def named_arrays(nest: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    if isinstance(nest, Mapping) or hasattr(nest, "_fields"):
        for key, child in (nest if isinstance(nest, Mapping) else nest._asdict()).items():
            yield from named_arrays(child, f"{name}.{key}" if name else str(key))
    elif isinstance(nest, list | tuple):
        for position, child in enumerate(nest):
            yield from named_arrays(child, f"{name or 'x'}.{position}")
    elif nest is not None:
        yield name or "x", np.asarray(nest)


def _fields(compute: Callable[[Array], Tensor], draws: npt.ArrayLike) -> list[Array]:
    array = np.asarray(draws)
    return [field.reshape(array.shape[2:]).copy()[()] for field in np.asarray(compute(array)).T]


def _cells(row: Statistics) -> list[str]:
    """Estimates get as many decimals as show three digits of the standard deviation."""
    spread = float(row.sd)
    decimals = 2 - math.floor(math.log10(spread)) if 0 < spread < math.inf else 2
    plain = -6 < decimals < 9 and abs(row.mean) < 1e9
    form = f".{max(decimals, 0)}f" if plain else ".3e"
    return [
        *(format(value, form) for value in row[:7]),
        f"{row.ess_bulk:.0f}",
        f"{row.ess_tail:.0f}",
        f"{row.rhat:.3f}",
    ]
