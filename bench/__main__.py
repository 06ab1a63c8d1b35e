"""Runs the benchmarks that the command names, saves each row, and updates the manual's tables."""

import datetime
import json
import signal
import subprocess
import sys

from bench.benchmarks import BENCHMARKS, SUMMARIES
from bench.runner import arguments, manual, results
from bench.runner.benchmark import Run
from bench.runner.workers import Failed


def execute(name: str, run: Run) -> bool:
    """False if a row has a fault or passes a limit."""
    machine, settings = results.machine(), arguments.unusual_settings(run)
    path, reason = results.destination(machine, settings)
    origin = {"date": str(datetime.date.today()), "commit": results.commit(), "machine": machine}
    origin |= {"versions": run.versions(), "rounds": run.rounds, "settings": settings}
    print(f"{name}: results go to {path}" + f", as {reason}" * bool(reason), flush=True)
    rows = {}
    try:
        for row, figures in run.benchmark.measure(run):
            rows[row] = results.rounded(figures)
            record = {"benchmark": name, "row": row, "isa": run.isa, "figures": rows[row]}
            results.save(path, record | origin)
            print(f"  {row}: {json.dumps(rows[row])}".replace('"', ""), flush=True)
    finally:
        if rows and path == results.PUBLISHED:
            manual.update(BENCHMARKS)
    if rows:
        print(f"\n{run.benchmark.report(rows)}\n", flush=True)
    faults = [f"{row}: {figures['fault']}" for row, figures in rows.items() if figures.get("fault")]
    faults += run.benchmark.misses(rows) if run.device == "cpu" else []
    for fault in faults:
        print(f"FAILED: {name}: {fault}", flush=True)
    return not faults


def main(words: list[str]) -> int:
    runs, args = arguments.parse(words, BENCHMARKS)
    if args.install:
        chosen = [run.benchmark for run in runs.values()] or BENCHMARKS.values()
        for environment in {each.environment for each in chosen}:
            print(f"Installing peers in {environment.folder}", flush=True)
            environment.install()
    elif args.tables:
        manual.update(BENCHMARKS)
    elif not runs:
        print(f"{arguments.USAGE}\n", *(f"{n:14}{x}" for n, x in SUMMARIES.items()), sep="\n")
        print("\n`python -m bench NAME --help` gives a benchmark's cases, peers and options.")
    else:
        passed = []
        for name, run in runs.items():
            try:
                passed.append(execute(name, run))
            except Failed as error:
                print(f"{name}: {error}", file=sys.stderr)
                passed.append(False)
        return int(not all(passed))
    return 0


if __name__ == "__main__":
    # Ending by an exception lets every worker be killed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The rows above are saved.")
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
