"""Checks that programs which should cost the same do: make twins TWINS_FLAGS="4 15 --peers all"

A comparison has a program A and its twins. Each lives in its own process, so that its peak memory
is its own, and takes turns with A on an otherwise idle machine. A ratio is the median over the
rounds. The exit status is 1 if on steppe a limit is passed, programs that must give equal results
do not, or A is slower than on a peer. A peer's own cliffs are only shown.
"""

import argparse
import contextlib
import math
import sys

from twins.confinement import Unavailable
from twins.engines import PEERS, Engine
from twins.pairs import Comparison
from twins.timing import Measurement, faults, measure

ROWS = [*map(str, range(1, 49)), "+"]
LINE = "{:>3}  {:11}{:11}{:34}{:>9}{:>7}{:>6}{:>7}{:>6}{:>7}  {}"
HEADINGS = "row workload engine program ms time limit first MB memory".split()


def cell(value: float, form: str = ".2f") -> str:
    return format(value, form) if math.isfinite(value) else "-"


def report(
    engine: str, comparison: Comparison, programs: list[Measurement], note: str = ""
) -> bool:
    """Prints a line for each program. Returns whether all are within their limits."""
    a, passed = programs[0], True
    for b in programs:
        if isinstance(b.stopped, Unavailable):
            verdict = f"not measured: {b.stopped}"
        elif found := [str(b.stopped)] if b.stopped else faults(comparison, programs, b):
            verdict = f"{'cliff' if engine in PEERS else 'FAILED'}: {', '.join(found)}"
            passed = False
        else:
            verdict = f"A{note}" if b is a else "ok"
        base_mb = programs[comparison.memory_base(b.twin)].memory_mb
        first = cell(b.first_seconds / a.first_seconds) if b.twin.first_limit else "-"
        cells = [
            cell(1e3 * b.time(), ".4g" if b.time() < 10 else ".0f"),
            cell(b.ratio(a)),
            "-" if b is a else cell(b.limit(a)),
            cell(b.first_seconds) + "s" if b.twin.first_seconds else first,
            cell(b.memory_mb, ".0f"),
            cell(b.memory_mb / max(base_mb, 1)) if b.twin.memory_limit else "-",
        ]
        names = comparison.label, comparison.workload, engine, b.twin.name
        print(LINE.format(*names, *cells, verdict), flush=True)
    return passed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "twins", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help="1 to 48, the default; + for further pairs"
    )
    parser.add_argument("--peers", nargs="+", default=[], choices=[*PEERS, "all"])
    parser.add_argument("--workload", help="only the comparisons on this one")
    parser.add_argument("--rounds", type=int, help="by default, more where a ratio is in doubt")
    parser.add_argument(
        "--time-limit", type=float, default=60, metavar="SECONDS", help="for one run of a program"
    )
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"the rows are 1 to 48 and +, not {', '.join(sorted(unknown))}")
    if not args.time_limit > 0 or (args.rounds is not None and args.rounds < 1):
        parser.error("--rounds and --time-limit must be positive")
    args.rows = args.rows or ROWS[:-1]
    args.peers = list(PEERS if "all" in args.peers else dict.fromkeys(args.peers))
    return args


def main() -> int:
    args = parse_arguments()
    failed, unmeasured, leads = set(), set(), []
    with contextlib.ExitStack() as stack:
        steppe, *peers = (
            stack.enter_context(Engine(name, args.time_limit).serving())
            for name in ["steppe", *args.peers]
        )
        chosen = {
            index: comparison
            for index, comparison in enumerate(steppe.comparisons)
            if comparison.label in args.rows and args.workload in (None, comparison.workload)
        }
        if not chosen:
            sys.exit(f"None of these rows has the workload {args.workload!r}.")
        print(LINE.format(*HEADINGS, ""))
        for index, comparison in chosen.items():
            programs, _ = measure(steppe, index, args.rounds)
            if not report("steppe", comparison, programs):
                failed.add(comparison.label)
            if any(isinstance(program.stopped, Unavailable) for program in programs):
                unmeasured.add(comparison.label)
            for peer in peers:
                if (theirs := peer.counterpart(steppe, index)) is None:
                    continue
                programs, lead = measure(peer, theirs, args.rounds, rival=(steppe, index))
                note = f", {cell(lead)}x steppe's time" + ": FAILED" * (lead < 1)
                report(peer.name, peer.comparisons[theirs], programs, note)
                leads += [(lead, comparison.label, peer.name)] * math.isfinite(lead)
                if lead < 1:
                    failed.add(comparison.label)

    rows = {comparison.label for comparison in chosen.values()}
    print(f"{len(rows - failed - unmeasured)} of {len(rows)} rows hold.")
    for title, labels in {"Failed": failed, "Not measured in full": unmeasured}.items():
        if labels:
            print(f"{title}: {', '.join(sorted(labels, key=ROWS.index))}")
    if leads:
        print("A's smallest lead over a peer is {:.2f}x, in row {} over {}.".format(*min(leads)))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
