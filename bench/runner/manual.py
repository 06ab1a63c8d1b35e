"""Writes the published results into the manual, between <!-- bench:NAME --> and <!-- end -->."""

import re
from collections import defaultdict

from bench.runner import results
from bench.runner.benchmark import Benchmark, Rows
from bench.runner.peers import ROOT, TITLES
from bench.runner.results import Record
from bench.runner.tables import table

PAGES = [ROOT / "README.md", ROOT / "docs/benchmarks.md"]
BLOCK = re.compile(r"(<!-- bench:(\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def rows_by_isa(records: list[Record], name: str, benchmark: Benchmark) -> dict[str | None, Rows]:
    """In the order of the benchmark's cases. None, the machine's own instruction set, is first."""
    places = {case: place for place, case in enumerate(benchmark.cases)}

    def place(record: Record) -> tuple[str, int]:
        return record["isa"] or "", places.get(record["row"].split()[0], len(places))

    found = defaultdict(dict)
    for record in sorted((each for each in records if each["benchmark"] == name), key=place):
        found[record["isa"]][record["row"]] = record["figures"]
    return found


def _under(isa: str | None) -> str:
    return f" with {isa.upper()} alone" if isa else ""


def unmeasured(rows: Rows, benchmark: Benchmark) -> list[str]:
    """The default cases that have no row. A row's name begins with its case."""
    measured = {name.split()[0] for name in rows}
    return [case for case in benchmark.cases if case not in measured]


def section(rows: Rows, benchmark: Benchmark) -> list[str]:
    notes = {
        "Misses its limits": "; ".join(benchmark.misses(rows)),
        "Not measured": ", ".join(f"`{case}`" for case in unmeasured(rows, benchmark)),
    }
    return [benchmark.report(rows), *(f"{title}: {x}." for title, x in notes.items() if x)]


def losses(records: list[Record], benchmarks: dict[str, Benchmark]) -> str:
    found = defaultdict(list)
    for record in records:
        if any(key.endswith("lead") and x and x < 1 for key, x in record["figures"].items()):
            where = record["benchmark"] + _under(record["isa"]), TITLES[record["figures"]["peer"]]
            found[where].append(f"`{record['row']}`")
    text = table(["Benchmark", "To", "On"], ([*key, ", ".join(x)] for key, x in found.items()))
    gaps = [
        f"`{name}`{_under(isa)}"
        for name, benchmark in benchmarks.items()
        for isa, rows in ({None: {}} | rows_by_isa(records, name, benchmark)).items()
        if benchmark.peers and unmeasured(rows, benchmark)
    ]
    return text + f"\n\nNot measured in full, so there may be more: {', '.join(gaps)}." * bool(gaps)


def provenance(records: list[Record]) -> str:
    def listed(values: list[str]) -> str:
        return ", ".join(dict.fromkeys(values))

    runs = defaultdict(list)
    for record in records:
        runs[record["date"], record["commit"]].append(f"`{record['benchmark']}`")
    packages = [(TITLES.get(n, n), x) for each in records for n, x in each["versions"].items()]
    return (
        f"Machine: {listed([record['machine'] for record in records])}. "
        f"Versions: {listed(sorted(map(' '.join, packages), key=str.lower))}.\n\n"
    ) + table(["Date", "Commit", "Benchmarks"], ([*run, listed(x)] for run, x in runs.items()))


def blocks(records: list[Record], benchmarks: dict[str, Benchmark]) -> dict[str, str]:
    found = {"losses": losses(records, benchmarks), "provenance": provenance(records)}
    headlines = []
    for name, benchmark in benchmarks.items():
        parts = []
        for isa, rows in rows_by_isa(records, name, benchmark).items():
            if benchmark.headline:
                subject, lead = benchmark.headline(rows)
                if gaps := unmeasured(rows, benchmark):
                    lead += f". Not measured: {len(gaps)} of {len(benchmark.cases)} cases"
                headlines.append([("The same" if parts else subject) + _under(isa), lead])
            parts += [f"Measured{_under(isa)}:"] * bool(isa) + section(rows, benchmark)
        found[name] = "\n\n".join(parts) or "Not measured."
    return found | {"headlines": table(["", "steppe's lead"], headlines)}


def filled(page: str, blocks: dict[str, str]) -> str:
    return BLOCK.sub(lambda found: f"{found[1]}{blocks[found[2]]}\n{found[3]}", page)


def update(benchmarks: dict[str, Benchmark]) -> None:
    current = blocks(results.load(results.PUBLISHED), benchmarks)
    for page in PAGES:
        results.replace(page, filled(page.read_text(), current))
