"""The programs of tf_edge_cases.txt, on steppe.tf and on TensorFlow with its own Keras."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import steppe.tf
import tf_expressions
from tf_expressions import agree, is_error, outcome


def read_cases():
    """Maps each program to the section that names it last."""
    cases, section, names = {}, None, [""]
    for line in Path(__file__).with_name("tf_edge_cases.txt").read_text().splitlines():
        if line.startswith("["):
            section, names = line.strip("[]"), [""]
        elif line.startswith("for $ in "):
            names = line.split()[3:]
        elif line and not line.startswith("#"):
            for program in line.split("  |  "):
                cases |= {program.replace("$", name): section for name in names}
    return cases


CASES = read_cases()
ORACLE = """
import json, sys, keras, tensorflow
from tf_expressions import outcome
results = {program: outcome(tensorflow, program) for program in json.load(sys.stdin)}
with open(sys.argv[1], "w") as file:
    json.dump(results, file, default=repr)
"""


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """From a process of its own, as Keras has one backend in each."""
    path = tmp_path_factory.mktemp("tensorflow") / "answers.json"
    subprocess.run(
        [sys.executable, "-c", ORACLE, path],
        input=json.dumps(list(CASES)),
        env=os.environ | {"KERAS_BACKEND": "tensorflow"},
        cwd=Path(tf_expressions.__file__).parent,
        text=True,
        check=True,
    )
    return json.loads(path.read_text())


@pytest.mark.parametrize("program", CASES)
def test_against_tensorflow(program, answers):
    steppe.tf.random.set_seed(None)
    ours, theirs = outcome(steppe.tf, program), answers[program]
    match CASES[program]:
        case "same":
            assert agree(ours, theirs)
        case "same unless TensorFlow raises":
            assert is_error(theirs) or agree(ours, theirs)
        case "refused":
            assert is_error(ours) and not is_error(theirs)
            assert ours["error"].startswith(("ValueError", "TypeError", "Axis", "Invalid", "Over"))
        case "different":
            assert not (is_error(ours) or is_error(theirs) or agree(ours, theirs))
        case section:
            raise ValueError(section)
