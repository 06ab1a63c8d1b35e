"""What the page's charts show. Those that take `runs` show one run, or the two of a diff.

A name from a profile is always a value here, never a key, as JavaScript gives some keys a meaning.
"""

from typing import NamedTuple

from steppe.profiler._differences import steady_functions
from steppe.profiler._format import Document
from steppe.profiler._noise import usual_steps
from steppe.profiler._totals import layer_of, pass_of, products, ratio, totals_by

# The style sheet has a colour for each.
_PHASES = ("startup", "tracing", "compiling", "compute", "input", "callbacks", "validation")
_HOST_PHASES = ("python", "host")
_MOST_POINTS = 200
_LEAST_STEPS = 2


class Run(NamedTuple):
    """`label` is "before" or "after" in a diff, and empty otherwise."""

    label: str
    data: Document


def shares(runs: list[Run]) -> Document:
    return {
        "type": "shares",
        "runs": [
            {
                "label": label,
                "phases": [
                    _phase(name) | {"seconds": seconds}
                    for name, seconds in run["phases"].items()
                    if seconds > 0
                ],
            }
            for label, run in runs
        ],
    }


def timeline(runs: list[Run]) -> Document:
    return {
        "type": "timeline",
        "runs": [
            _clock(run)
            | {
                "phases": [
                    _phase(name) | {"seconds": seconds}
                    for name, seconds in run.data["timeline"]["phases"].items()
                    if any(seconds)
                ]
            }
            for run in runs
        ],
    }


def memory(runs: list[Run]) -> Document:
    def curve(run: Run, part: str) -> Document:
        sizes, peaks = run.data["timeline"][f"{part}_bytes"], run.data["memory"]
        highest = sizes.index(max(sizes)) if sizes else 0
        seen_at = (highest + 0.5) * run.data["timeline"]["interval_seconds"]
        when = peaks["peak_time"] if part == "engine" else seen_at
        return _clock(run) | {
            "bytes": sizes,
            "peak": peaks[f"{part}_peak"],
            "peakTime": min(when, run.data["seconds"]),
        }

    titles = {"resident": "Resident: the whole process", "engine": "Engine: tensors and workspace"}
    return {
        "type": "memory",
        "panels": [
            {"title": title, "runs": [curve(run, part) for run in runs]}
            for part, title in titles.items()
        ],
    }


def roofline(runs: list[Run]) -> Document:
    shown = [_roofline(run) for run in runs]
    caption = "The matrix products of each layer and pass. A larger mark took more time."
    if any(len(run["points"]) == _MOST_POINTS for run in shown):
        caption += f" Only the costliest {_MOST_POINTS} are drawn."
    if not all(run["roofs"] for run in shown):
        caption += " The machine's limits are measured only when a profile ends."
    return {"type": "roofline", "runs": shown, "caption": caption}


def steps(run: Document) -> Document:
    return {
        "type": "steps",
        "functions": [
            {"name": function["name"], "runs": [_samples("", function, None)]}
            for function in run["functions"]
            if len(usual_steps(function)) >= _LEAST_STEPS
        ],
        "caption": "Sampled evenly, without the first run and odd batches.",
    }


def paired_steps(diff: Document, before: Document, after: Document) -> Document:
    old, new = ({f["name"]: f for f in steady_functions(run)} for run in (before, after))
    functions = []
    for index, step in enumerate(diff["steps"]):
        # The main steps are paired even if their names differ.
        first = old[step["name"]] if index else steady_functions(before)[0]
        runs = [
            _samples("before", first, step["before"]),
            _samples("after", new[step["name"]], step["after"]),
        ]
        if any(run["seconds"] for run in runs):
            noise = None if index else diff["noise"]
            functions.append({"name": step["name"], "runs": runs, "noise": noise})
    caption = (
        "The lines are the lower quartiles, which are compared. Within the band, a change counts "
        "only if the work or the setting explains it."
    )
    return {"type": "steps", "functions": functions, "caption": caption}


def _phase(name: str) -> Document:
    colour = name if name in _PHASES else "host" if name in _HOST_PHASES else "other"
    return {"name": name, "colour": colour}


def _clock(run: Run) -> Document:
    interval = run.data["timeline"]["interval_seconds"]
    return {"label": run.label, "end": run.data["seconds"], "interval": interval}


def _samples(label: str, function: Document, level: float | None) -> Document:
    seconds = usual_steps(function)
    return {"label": label, "count": function["runs"], "seconds": seconds, "level": level}


def _roofline(run: Run) -> Document:
    machine = run.data["machine"]
    totals = totals_by(products(run.data), lambda k: (layer_of(k), pass_of(k), k["precision"]))
    used = {precision for _, _, precision in totals}
    return {
        "label": run.label,
        "bandwidth": machine["bytes_per_second"],
        "roofs": [
            {"precision": precision, "rate": rate}
            for precision, rate in machine["peak_flops"].items()
            if precision in used and rate > 0
        ],
        "points": [
            {
                "layer": layer,
                "pass": direction,
                "precision": precision,
                "seconds": total.seconds,
                "rate": total.flops / total.seconds,
                # None for products that find all their operands in the cache.
                "intensity": ratio(total.flops, total.memory_bytes),
                "ofPeak": total.share_of_peak(machine),
            }
            for (layer, direction, precision), total in list(totals.items())[:_MOST_POINTS]
        ],
    }
