"""The difference between two profiles, and the forms in which it is shown."""

import json
import textwrap

from steppe.profiler._compare import Comparison
from steppe.profiler._format import Document
from steppe.profiler._output import printable, time_text, write_text
from steppe.profiler._profile import Path, Profile, load
from steppe.profiler._programs import Change

_ROWS_SHOWN = 5
_DIFFERENCES_SHOWN = 12
_WIDTH = 100


class Diff:
    """Comes from `diff`. A change is other work, or a time that stands out from the noise."""

    def __init__(self, before: Profile, after: Profile) -> None:
        self._runs = [before.data, after.data]
        self.data: Document = Comparison(before.data, after.data).document()

    @property
    def changes(self) -> list[Change]:
        """The largest loss first."""
        return [Change(**change) for change in self.data["changes"]]

    @property
    def slowdown(self) -> float:
        """0.25 if the later run takes a quarter longer for the same data. 0 within the noise."""
        return float(self.data["slowdown"])

    @property
    def work_growth(self) -> float:
        """0.25 if its programs do a quarter more work. Work is counted, so it has no noise."""
        return float(self.data["work_growth"])

    @property
    def memory_growth(self) -> float:
        """0.25 if the peak grew by a quarter: the process's or the engine's, whichever is more."""
        return float(self.data["memory_growth"])

    @property
    def incomparable(self) -> str:
        """Why the runs' steps could not be compared, if they could not."""
        return str(self.data["incomparable"])

    def verdict(self) -> str:
        if self.incomparable:
            return f"Cannot compare the steps: {self.incomparable}."
        parts = [
            f"{abs(share):.0%} {'more' if share > 0 else 'less'} {name}"
            for name, share in (
                ("time", self.slowdown),
                ("work", self.work_growth),
                ("memory", self.memory_growth),
            )
            if share
        ]
        head = "Regression" if max(self.slowdown, self.memory_growth) > 0 else "No regression"
        noise = f"The step's noise is {self.data['noise']:.0%}."
        return f"{head}{': ' if parts else ''}{' and '.join(parts)}. {noise}"

    def summary(self) -> str:
        """A screenful for a terminal."""
        lines = [self.verdict()]
        if (scale := self.data["scale"]) != 1:
            lines.append(f"The later run's times are multiplied by {scale:.3g}, for equal data.")
        for rank, change in enumerate(self.changes, 1):
            cost = (
                f"{time_text(abs(change.seconds))} {'lost' if change.seconds > 0 else 'gained'}: "
            )
            text = printable(f"{rank}. {cost if change.seconds else ''}{change.text}")
            lines += [""] * (rank == 1) + textwrap.wrap(text, _WIDTH, subsequent_indent="   ")
        phases = [row for row in self.data["phases"] if max(row["before"], row["after"]) >= 1e-3]
        lines += _table(
            "Phase", [(row["name"], row["before"], row["after"], row["real"]) for row in phases]
        )
        computes_differently = self.data["phases"][0]["real"]
        lines += _table(
            "Layer or line",
            [_layer_row(row) for row in self.data["layers"][:_ROWS_SHOWN] if computes_differently],
        )
        differences = self.data["differences"]
        lines += ["", "What differs:" if differences else "Program, data and setting are the same."]
        lines += [
            f"  {d['area']}: {d['name']}: {d['before']} -> {d['after']}"
            for d in differences[:_DIFFERENCES_SHOWN]
        ]
        if len(differences) > _DIFFERENCES_SHOWN:
            lines.append(
                f"  and {len(differences) - _DIFFERENCES_SHOWN} more, which --html and -o list"
            )
        return "".join(f"{printable(line)}\n" for line in lines)

    def save(self, path: Path) -> None:
        """As JSON."""
        write_text(path, json.dumps(self.data, indent=1) + "\n")

    def save_html(self, path: Path) -> None:
        """As one page that needs no other file."""
        from steppe.profiler._page import diff_page

        write_text(path, diff_page(self.data, self.verdict(), *self._runs))

    def save_trace(self, path: Path) -> None:
        """As a trace of both runs, one above the other, that Perfetto opens."""
        from steppe.profiler._trace import trace_events

        write_text(path, json.dumps(trace_events(self._runs)))


def diff(before: Profile | Path, after: Profile | Path) -> Diff:
    """Compares two profiles, or the files that hold them."""
    return Diff(*(run if isinstance(run, Profile) else load(run) for run in (before, after)))


def _layer_row(row: Document) -> tuple[str, float, float, bool]:
    before, after = (row[run]["forward"] + row[run]["backward"] for run in ("before", "after"))
    return row["name"], before, after, True


def _table(title: str, rows: list[tuple[str, float, float, bool]]) -> list[str]:
    if not rows:
        return []
    names = [name if len(name) <= 50 else f"...{name[-47:]}" for name, *_ in rows]
    width = max(map(len, [title, *names]))
    lines = ["", f"{title:{width}}  {'before':>8}  {'after':>8}  change"]
    for name, (_, before, after, is_real) in zip(names, rows, strict=True):
        change = (
            "within noise" if not is_real else f"{after / before - 1:+.0%}" if before else "new"
        )
        lines.append(f"{name:{width}}  {time_text(before):>8}  {time_text(after):>8}  {change}")
    return lines
