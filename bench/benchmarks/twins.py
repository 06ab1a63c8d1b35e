"""Checks that programs which mean the same cost the same, in 48 rows of known cliffs.

A comparison has a program A and its twins. Each lives in its own process, so that its peak memory
is its own. It is a fault if on steppe a limit is passed, programs that must give equal results do
not, or A is slower than on a peer. A peer's own cliffs are only shown.
"""

import math

from bench.runner import tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.workers import Failed
from bench.twins import timing
from bench.twins.confinement import Unavailable

LINE = "{:>3}  {:11}{:11}{:34}{:>9}{:>7}{:>6}{:>7}{:>7}  {}"
HEADINGS = "row workload engine program ms time limit first MB".split()


def cell(value: float, form: str = ".2f") -> str:
    return format(value, form) if math.isfinite(value) else "-"


def judge(engine: timing.Engine, index: int, programs: list[timing.Measurement]) -> list[str]:
    """Prints a line for each program, and describes those that pass a limit."""
    comparison, a, misses = engine.comparisons[index], programs[0], []
    for b in programs:
        base_mb = programs[comparison.memory_base(b.twin)].memory_mb
        details = {
            "time": f"{b.ratio(a):.2f}x the time",
            "first run": f"a first run of {b.first_seconds:.2f} s against {a.first_seconds:.2f}",
            "memory": f"{b.memory_mb:.0f} MB against {base_mb:.0f}",
            "results": "other results",
        }
        if b.stopped:
            found = "not measured: " * isinstance(b.stopped, Unavailable) + str(b.stopped)
        else:
            found = " and ".join(details[x] for x in timing.faults(comparison, programs, b))
        if found and not isinstance(b.stopped, Unavailable):
            misses.append(f"{b.twin.name} ({comparison.workload}): {found.splitlines()[-1]}")
        figures = [cell(1e3 * b.time(), ".4g"), cell(b.ratio(a)), cell(b.limit(a))]
        figures += [cell(b.first_seconds) + "s", cell(b.memory_mb, ".0f")]
        names = comparison.label, comparison.workload, engine.name, b.twin.name
        print(LINE.format(*names, *figures, found or ("A" if b is a else "ok")), flush=True)
    return misses


def measure_row(run: Run, indices: list[int], steppe: timing.Engine, *peers: timing.Engine) -> dict:
    misses, leads, is_whole = [], [], True
    for index in indices:
        programs, _ = timing.measure(steppe, index, run.rounds)
        misses += judge(steppe, index, programs)
        is_whole &= not any(isinstance(each.stopped, Unavailable) for each in programs)
        for peer in peers:
            if (theirs := peer.counterpart(steppe, index)) is not None:
                programs, lead = timing.measure(peer, theirs, run.rounds, rival=(steppe, index))
                judge(peer, theirs, programs)
                leads += [(lead, peer.name)] * math.isfinite(lead)
                misses += [f"A is slower than on {peer.name}"] * (lead < 1)
    figures = {"fault": "; ".join(misses), "measured in full": is_whole}
    return figures | dict(zip(["lead", "peer"], min(leads, default=()), strict=False))


def measure(run: Run):
    with run.workers() as servers:
        engines = [timing.Engine(run, server) for server in servers]
        chosen = {}
        for index, each in enumerate(engines[0].comparisons):
            if each.label in run.cases and run.options.workload in ("", each.workload):
                chosen.setdefault(each.label, []).append(index)
        if not chosen:
            raise Failed(f"none of these rows has the workload {run.options.workload!r}")
        print(LINE.format(*HEADINGS, ""))
        for label, indices in chosen.items():
            yield label, measure_row(run, indices, *engines)


def report(rows: Rows) -> str:
    missed = {label: row["fault"] for label, row in rows.items() if row["fault"]}
    partial = [label for label, row in rows.items() if not row["measured in full"]]
    text = f"{len(rows.keys() - missed.keys() - set(partial))} of {len(rows)} rows hold."
    text += f" This machine could not run all of row {', '.join(partial)}." * bool(partial)
    return text + f"\n\n{tables.table(['Row', 'Passes a limit'], missed.items())}" * bool(missed)


BENCHMARK = Benchmark(
    measure,
    report,
    cases=[*map(str, range(1, 49)), "+"],
    other_peers=["tensorflow", "jax", "torch"],
    rounds=None,
    options={
        "workload": ("", "only the comparisons on this one"),
        "time_limit": (60.0, "seconds for one run of a program"),
    },
)
