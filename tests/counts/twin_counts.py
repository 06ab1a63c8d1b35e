"""What the twins cost in FLOPs, bytes, traces and planned memory. It compiles, but runs nothing."""

from collections.abc import Hashable
from functools import partial

from counting import MACHINES, WORK, Counts, counted, planned_for

from bench.twins.pairs import LIMIT, Comparison, Twin

MACHINE = MACHINES["2 threads, 1 MiB"]
# Masks and dropout add element-wise ops, which cost little while they move no more bytes.
ELEMENTS_LIMIT = 1.5
# Differences below these, such as a batch's weights in a tiny model, mean nothing.
SMALL = {"product_flops": 0, "elements": 1e4, "bytes": 1e5, "memory_bytes": 1e5, "peak_bytes": 1e5}

_known: dict[Hashable, Counts] = {}


def counts_of(twin: Twin) -> Counts:
    """The work of a steady turn, and the traces and the peak of all turns up to it."""
    call = partial(twin.prepare)
    key = call.func, repr(call.args), repr(call.keywords)
    if key not in _known:
        with planned_for(MACHINE):
            program = twin.prepare()
            runs = [program.first_run or program.run, program.run, program.run]
            *early, steady = map(counted, runs)
        _known[key] = {name: steady[name] for name in WORK} | {
            "late compilations": steady["traces"] + steady["programs_compiled"],
            "traces": sum(run["traces"] for run in early),
            "peak_bytes": max(run["peak_bytes"] for run in early) - twin.own_bytes,
        }
    return _known[key]


def faults(comparison: Comparison) -> list[str]:
    a, found = counts_of(comparison.twins[0]), []
    for twin in comparison.twins:
        b = counts_of(twin)
        memory_base = counts_of(comparison.twins[comparison.memory_base(twin)])
        limits = dict.fromkeys(WORK, max(twin.limit, LIMIT)) | {"elements": ELEMENTS_LIMIT}
        limits |= twin.count_limits
        most = {name: limits[name] * twin.work * a[name] + SMALL[name] for name in WORK}
        most |= {"traces": a["traces"] + twin.extra_traces, "late compilations": 0}
        if twin.memory_limit:
            most["peak_bytes"] = twin.memory_limit * memory_base["peak_bytes"] + SMALL["peak_bytes"]
        found += [
            f"{twin.name}: {name} is {b[name]:,.0f}, over {limit:,.0f}; A has {a[name]:,.0f}"
            for name, limit in most.items()
            if b[name] > limit
        ]
    return found
