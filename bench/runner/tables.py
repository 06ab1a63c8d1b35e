"""Figures as Markdown."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean
from typing import Any

from bench.runner.benchmark import Figures, Rows
from bench.runner.peers import TITLES

Columns = dict[str, Callable[[Figures], Any]]


def number(value: Any) -> str:
    """Three digits, or all before the point. None is an empty cell, and text stays as it is."""
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def times(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}x" if value < 10 else f"{value:,.0f}x"


def share(value: float | None) -> str:
    return "" if value is None else f"{value:.0%}"


def table(headings: Iterable[str], lines: Iterable[Iterable[Any]]) -> str:
    head, *body = (f"| {' | '.join(map(number, cells))} |" for cells in [list(headings), *lines])
    return "\n".join([head, "|---" * (head.count("|") - 1) + "|", *body])


def by_row(corner: str, rows: Rows, columns: Columns) -> str:
    lines = ([f"`{name}`", *(cell(row) for cell in columns.values())] for name, row in rows.items())
    return table([corner, *columns], lines)


def by_column(rows: Rows, lines: Columns) -> str:
    """`by_row` turned on its side."""
    cells = ([title, *map(cell, rows.values())] for title, cell in lines.items())
    return table(["", *(f"`{name}`" for name in rows)], cells)


def of_engines(rows: Rows, key: str) -> Columns:
    """A column for each engine that some row has under this key."""
    engines = [name for name in TITLES if any(name in row[key] for row in rows.values())]
    return {TITLES[name]: lambda row, name=name: row[key].get(name) for name in engines}


def raced(corner: str, rows: Rows, more: Columns | None = None) -> str:
    """For the figures of `timing.race`."""
    lead = {"Lead": lambda row: times(row.get("lead"))}
    return by_row(corner, rows, of_engines(rows, "ms") | lead | (more or {}))


def leads(rows: Rows, key: str = "lead") -> list[float]:
    return [row[key] for row in rows.values() if row.get(key)]


def spread(values: list[float]) -> list[str]:
    """The geometric mean, the least and the most."""
    return [times(of(values) if values else None) for of in (geometric_mean, min, max)]
