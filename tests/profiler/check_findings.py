"""Runs real scripts, and checks what `profile` and `diff` say first.

The results depend on timing, so run this by hand on an idle machine with two or more cores:
`pytest tests/profiler/check_findings.py`. The rules are tested without timing in
tests/cpp/runtime/profiler_test.cpp and test_diff.py.
"""

import ast
import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from steppe import profiler

SCRIPTS = Path(__file__).parent / "scripts"


def cases_in(script):
    """Its functions that need no argument, each with the numbers of its lines."""
    return {
        node.name: range(node.lineno, node.end_lineno + 1)
        for node in ast.parse((SCRIPTS / script).read_text()).body
        if isinstance(node, ast.FunctionDef) and len(node.args.args) == len(node.args.defaults)
    }


@pytest.fixture
def run(tmp_path):
    def run(script, *arguments, **environment):
        command = [sys.executable, "-m", "steppe", "profile", "-o", tmp_path / "run.json"]
        command += [SCRIPTS / script, *arguments]
        subprocess.run(command, env=os.environ | environment, check=True)
        return profiler.load(tmp_path / "run.json")

    return run


@pytest.mark.parametrize("name", cases_in("planted.py"))
def test_the_first_finding_names_the_planted_line(run, name):
    lines = (SCRIPTS / "planted.py").read_text().splitlines()
    [number] = [n for n in cases_in("planted.py")[name] if "# slow: " in lines[n - 1]]
    first = run("planted.py", name).findings[0]
    assert lines[number - 1].partition("# slow: ")[2] in first.cause
    assert re.search(rf"planted.py:{number}\b", first.cause)


@pytest.mark.parametrize("name", cases_in("healthy.py"))
def test_a_healthy_script_gets_no_finding(run, name):
    assert run("healthy.py", name).findings == []


@pytest.mark.parametrize(
    ("arguments", "environment", "kind"),
    [
        (["24576"], {}, "validation"),
        ([], {"STEPPE_THREADS": "1"}, "threads"),
        ([], {"STEPPE_ISA": "baseline"}, "instruction_set"),
    ],
)
def test_profile_and_diff_agree_on_a_bad_setting(run, arguments, environment, kind):
    before = run("healthy.py", "validated")
    after = run("healthy.py", "validated", *arguments, **environment)
    assert after.findings[0].kind == profiler.diff(before, after).changes[0].kind == kind


def test_more_work_is_no_noise_even_if_only_the_earlier_run_was_under_load(run):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            before = run("healthy.py", "validated")
        finally:
            load.kill()
    # This LSTM has 63% more FLOPs.
    result = profiler.diff(before, run("healthy.py", "validated", "512", "168"))
    assert result.work_growth == pytest.approx(0.6, abs=0.1)
    assert result.slowdown > 0.1
    assert "model/encoder" in result.changes[0].text


@pytest.mark.parametrize("name", ["validated", "tape_loop"])
def test_two_runs_of_one_script_show_no_regression(run, name):
    diffs = [profiler.diff(*pair) for pair in pairwise(run("healthy.py", name) for _ in range(11))]
    assert [d.summary() for d in diffs if max(d.slowdown, d.memory_growth) > 0] == []
