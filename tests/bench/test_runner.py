"""The benchmark runner: its command line, its workers, its results and the manual's tables."""

import json
import os
import pkgutil
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bench.benchmarks
from bench import __main__ as runner
from bench.benchmarks import BENCHMARKS
from bench.runner import arguments, manual, results, tables
from bench.runner.benchmark import Benchmark, short_leads
from bench.runner.peers import ROOT
from bench.runner.timing import race
from bench.runner.workers import Failed, TimedOut


@pytest.fixture(autouse=True)
def _default_settings(monkeypatch):
    for name in [*arguments.VARIABLES, "STEPPE_ISA", "STEPPE_DEVICE"]:
        monkeypatch.delenv(name, raising=False)


def parsed(command):
    return arguments.parse(command.split(), BENCHMARKS)[0]


def test_every_benchmark_is_listed_and_loads_without_an_engine():
    program = "import sys, bench.__main__ as m; m.main([]); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names = [module.name for module in pkgutil.iter_modules(bench.benchmarks.__path__)]
    assert [name for name in names if not re.search(rf"^{name} +\w", done.stdout, re.M)] == []
    assert not {"steppe", "keras", "jax"} & set(done.stderr.split())


def test_the_functions_that_benchmarks_name_for_their_workers_exist():
    text = "".join(file.read_text() for file in (ROOT / "bench").rglob("*.py"))
    named = re.findall(r'"(bench\.[\w.]+):(\w+)"', text)
    assert len(named) > 10
    for module, function in named:
        path = ROOT / module.replace(".", "/")
        source = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        assert f"\ndef {function}(" in source.read_text()


def test_no_case_has_the_name_of_a_benchmark():
    assert not {case for each in BENCHMARKS.values() for case in each.cases} & BENCHMARKS.keys()


def test_cases_follow_their_benchmark_and_options_stand_anywhere():
    runs = parsed("training lstm --rounds 5 mlp:mixed_bfloat16 survey 77 products --peers jax")
    assert [run.cases for run in runs.values()] == [
        ["lstm", "mlp:mixed_bfloat16"],
        ["77"],
        ["float32", "float64", "bfloat16"],
    ]
    assert [run.peers for run in runs.values()] == [["jax"], ["jax"], []]
    unusual = {"cases": ["77"], "peers": ["jax"], "rounds": 5}
    assert arguments.unusual_settings(runs["survey"]) == unusual
    assert parsed("twins 4 + --peers all")["twins"].peers == ["tensorflow", "jax", "torch"]
    assert parsed("sampling --chains 4 64")["sampling"].options.chains == [4, 64]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("trainig", "no benchmark 'trainig'"),
        ("training lsmt", "cases are: lstm"),
        ("training --peers numpyro", "peers here are: jax tensorflow torch"),
        ("training --rounds 0", "not a positive"),
        ("training --isa sse", "invalid choice"),
        ("training --device tpu", "the devices are"),
        ("training --chains 4", "unrecognized"),
    ],
)
def test_a_bad_command_is_explained(command, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        parsed(command)
    assert words in capsys.readouterr().err


def test_a_worker_reports_errors_deaths_and_delays():
    with parsed("rates")["rates"].worker() as worker:
        with pytest.raises(Failed, match="ZeroDivisionError"):
            worker.call("operator:truediv", 1, 0)
        with worker.fork() as copy, pytest.raises(Failed, match="died"):
            copy.call("os:_exit", 1)
        with worker.fork() as copy:
            assert copy.call("os:getppid") == worker.call("os:getpid")
            copy.patience = 0.01
            with pytest.raises(TimedOut):
                copy.call(time.sleep, 60)
        process = worker.call("os:getpid")
    assert not Path(f"/proc/{process}").exists()


def test_a_missing_peer_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("STEPPE_PEERS", str(tmp_path))
    with pytest.raises(Failed, match="lacks .*cmdstan.* --install"):
        parsed("pymc")["pymc"].versions()


class Scripted:
    """A worker whose turns take given times."""

    def __init__(self, engine, *seconds):
        self.engine, self.seconds = engine, list(seconds)

    def ask(self, action):
        return self.seconds.pop(0)


def test_a_lead_is_over_the_fastest_peer_round_by_round():
    ours, near, far = Scripted("steppe", 1, 4, 2), Scripted("jax", 2, 8, 3), Scripted("torch", 9, 9)
    figures = race([ours, near, far], 3, "turn")
    assert figures == {"ms": {"steppe": 2e3, "jax": 3e3, "torch": 9e3}, "peer": "jax", "lead": 2}
    assert far.seconds == [9]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Runs a benchmark whose rows take the given leads in turn, with files of its own."""
    leads = []

    def measure(run):
        for case in run.cases:
            if isinstance(lead := leads.pop(0), BaseException):
                raise lead
            yield case, {"ms": {"steppe": 1.0, "jax": lead}, "peer": "jax", "lead": lead}

    benchmark = Benchmark(
        measure, lambda rows: tables.raced("Case", rows), cases=["a", "b"], misses=short_leads
    )
    monkeypatch.setattr(runner, "BENCHMARKS", {"toy": benchmark})
    monkeypatch.setattr(results, "PUBLISHED", tmp_path / "published.jsonl")
    monkeypatch.setattr(results, "LOCAL", tmp_path / "local.jsonl")
    monkeypatch.setattr(manual, "PAGES", [tmp_path / "page.md"])
    blocks = [f"<!-- bench:{name} -->\n<!-- end -->\n" for name in ("toy", "losses")]
    (tmp_path / "page.md").write_text("Prose.\n".join(blocks))

    def run(command, *given):
        leads[:] = given
        return runner.main(command.split())

    return run


def leads_in(path):
    return [(each["row"], each["figures"]["lead"]) for each in results.load(path)]


def test_a_run_fills_the_manual_and_says_where_it_loses(toy):
    assert toy("toy", 2.0, 0.5) == 1
    page = manual.PAGES[0].read_text()
    assert "| `a` | 1 | 2 | 2.00x |\n| `b` | 1 | 0.5 | 0.50x |\n" in page
    assert "Misses its limits: `b` should lead by 1x.\n<!-- end -->\nProse." in page
    assert "| toy | JAX | `b` |" in page
    record = results.load(results.PUBLISHED)[0]
    assert record["machine"] == results.machine() and "keras" in record["versions"]


def test_the_manual_names_what_was_not_measured(toy):
    assert toy("toy a", 2.0) == 0
    assert "Not measured: `b`." in manual.PAGES[0].read_text()
    blocks = manual.blocks([], BENCHMARKS)
    assert blocks["training"] == "Not measured." and "more: `training`, " in blocks["losses"]


@pytest.mark.parametrize(
    ("name", "row", "within", "beyond"),
    [
        ("training", "convnet", {"lead": 2.1}, {"lead": 1.9}),
        ("survey", "3 train", {"lead": 2.6}, {"lead": 2.4}),
        ("sampling", "schools", {"lead": 11}, {"lead": 9}),
        ("compiling", "dense", {"20": 1, "200": 11}, {"20": 1, "200": 13}),
        ("latency", "lstm", {"Ctrl-C, ms": 900}, {"Ctrl-C, ms": 1100}),
        ("crowding", "mlp", {"kept": 0.9, "many threads": 1}, {"kept": 0.8, "many threads": 1}),
        ("growth", "albert:length", {"CPU time": 30, "Memory": 4}, {"CPU time": 9, "Memory": 12}),
    ],
)
def test_a_limit_is_held(name, row, within, beyond):
    assert [len(BENCHMARKS[name].misses({row: each})) for each in (within, beyond)] == [0, 1]


def test_partial_interrupted_and_failed_runs_lose_nothing(toy):
    toy("toy", 1.0, 2.0)
    toy("toy b", 3.0)
    assert leads_in(results.PUBLISHED) == [("a", 1), ("b", 3)]
    with pytest.raises(KeyboardInterrupt):
        toy("toy", 4.0, KeyboardInterrupt())
    assert "4.00x" in manual.PAGES[0].read_text()
    assert toy("toy", Failed("no")) == 1
    toy("toy a --isa avx2", 5.0)
    assert leads_in(results.PUBLISHED) == [("a", 4), ("b", 3), ("a", 5)]


def test_other_settings_and_machines_are_kept_apart(toy, monkeypatch, capsys):
    toy("toy", 1.0, 2.0)
    published = results.PUBLISHED.read_text(), manual.PAGES[0].read_text()
    toy("toy a --rounds 1", 3.0)
    monkeypatch.setattr(results, "machine", lambda: "an abacus")
    toy("toy a", 4.0)
    assert "is of another machine" in capsys.readouterr().out
    assert (results.PUBLISHED.read_text(), manual.PAGES[0].read_text()) == published
    assert leads_in(results.LOCAL) == [("a", 3), ("a", 4)]


def test_a_real_benchmark_runs(toy, monkeypatch):
    monkeypatch.setattr(runner, "BENCHMARKS", BENCHMARKS)
    monkeypatch.setenv("RANDOM_IMAGES", "1")
    assert toy("training small --steps 2 --rounds 1 --peers") == 0
    (record,) = results.load(results.LOCAL)
    assert record["figures"]["ms"]["steppe"] > 0


@pytest.mark.parametrize("page", manual.PAGES, ids=os.path.basename)
def test_the_manual_agrees_with_the_results(page):
    text, blocks = page.read_text(), manual.blocks(results.load(results.PUBLISHED), BENCHMARKS)
    assert manual.BLOCK.search(text)
    assert text == manual.filled(text, blocks), "Run `python -m bench --tables`."


def test_the_published_results_are_of_one_machine_and_all_in_the_manual():
    records = results.load(results.PUBLISHED)
    assert len({json.dumps([each["machine"], each["settings"]]) for each in records}) <= 1
    shown = {name for _, name, _ in manual.BLOCK.findall(manual.PAGES[-1].read_text())}
    assert {each["benchmark"] for each in records} <= shown | {"rates"}
