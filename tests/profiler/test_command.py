import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from steppe import profiler
from steppe._command import main

STORED = Path(__file__).parents[1] / "data" / "profile-version-1.json"
STEPS = """
import os, signal, sys, time
import numpy as np
import steppe
step = steppe.function(lambda x: x @ x)
for _ in range(3):
    step(np.ones((4, 4)))
"""


def profile(folder, ending, *arguments):
    (folder / "train.py").write_text(STEPS + ending)
    command = [
        sys.executable,
        "-m",
        "steppe",
        "profile",
        *(arguments or ["train.py", "-o", "run.json"]),
    ]
    environment = {name: value for name, value in os.environ.items() if name != "KERAS_BACKEND"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


def runs_in(path):
    data = profiler.load(path).data
    return data["outcome"], data["functions"][0]["runs"]


@pytest.mark.parametrize(
    ("ending", "status", "outcome"),
    [
        ("os.chdir('/')", 0, "finished"),
        ("sys.exit(3)", 3, "exit status 3"),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT, "KeyboardInterrupt"),
        ("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM, "SIGTERM"),
    ],
)
def test_a_script_ends_as_it_would_and_leaves_its_profile(tmp_path, ending, status, outcome):
    done = profile(tmp_path, ending)
    assert (done.returncode, done.stdout) == (status, "")
    assert runs_in(tmp_path / "run.json") == (outcome, 3)
    assert "Profile of train.py" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.json", "train.py"]
    if outcome == "ZeroDivisionError":
        assert done.stderr.splitlines()[1].endswith('train.py", line 8, in <module>')


def test_a_killed_script_leaves_what_was_last_saved(tmp_path):
    ending = "while '\"runs\":3' not in open('run.json').read(): time.sleep(0.1)\n"
    ending += "os.kill(os.getpid(), signal.SIGKILL)"
    assert profile(tmp_path, ending).returncode == -signal.SIGKILL
    assert runs_in(tmp_path / "run.json") == ("running", 3)


@pytest.mark.parametrize(
    ("arguments", "own"),
    [
        ("train.py --epochs 2 -h -o run.json", "--epochs 2 -h"),
        ("-o run.json train.py -o model.keras", "-o model.keras"),
        ("train.py -o model.keras -o run.json", "-o model.keras"),
        ("train.py -o run.json -- --html x", "--html x"),
        ("-m train a -o run.json", "a"),
    ],
)
def test_a_script_gets_its_own_arguments(tmp_path, arguments, own):
    ending = "print(__name__, os.environ['KERAS_BACKEND'], *sys.argv[1:])"
    assert profile(tmp_path, ending, *arguments.split()).stdout == f"__main__ steppe {own}\n"
    assert runs_in(tmp_path / "run.json") == ("finished", 3)


def test_a_script_keeps_its_workers_its_threads_and_its_settings(tmp_path):
    (tmp_path / "workers.py").write_text("""
import multiprocessing, os, threading
import numpy as np
import steppe

os.environ["STEPPE_THREADS"] = "3"
@steppe.function
def step(x):
    return x + 1
def work(x):
    return float(step(np.float32(x)))
def late():
    threading.main_thread().join()
    work(0)
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(work(0), pool.map(work, [1]))
    threading.Thread(target=late).start()
""")
    done = profile(tmp_path, "", "workers.py", "-o", "run.json")
    assert done.stdout == "1.0 [2.0]\n" * 2, done.stderr
    assert done.stderr.count("Profile of") == 1
    assert runs_in(tmp_path / "run.json") == ("finished", 3)
    assert profiler.load(tmp_path / "run.json").data["setting"]["threads"] == "3"


def test_fail_above_gives_a_status(tmp_path, capsys):
    slower = json.loads(STORED.read_text())
    slower["phases"]["input"] += 0.5 * slower["phases"]["compute"]
    (tmp_path / "slower.json").write_text(json.dumps(slower))
    files = [str(STORED), str(tmp_path / "slower.json")]
    assert main(["diff", *files]) == 0
    assert "Regression" in capsys.readouterr().out
    assert main(["diff", *files, "--fail-above", "10%", "-o", str(tmp_path / "diff.json")]) == 1
    assert main(["diff", *files, "--fail-above", "60%"]) == 0
    assert main(["diff", *reversed(files), "--fail-above", "10%"]) == 0
    assert main(["report", str(tmp_path / "diff.json")]) == 2
    assert "it is the output of `steppe diff`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("profile absent.py", "No such file or directory: 'absent.py'"),
        ("profile train.py -o train.py", "an output would replace it"),
        ("profile train.py --html absent/run.html", "its folder does not exist"),
        ("report train.py", "train.py is not a steppe profile"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(STEPS)
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == [STEPS]


def test_info_has_what_a_bug_report_needs(capsys):
    assert main(["info", "--json"]) == 0
    assert {"steppe", "python", "keras", "cpu", "isa", "threads", "cpu_quota"} <= json.loads(
        capsys.readouterr().out
    ).keys()
