"""`steppe run`, and the line that does the same in a notebook."""

import json
import os
import subprocess
import sys
import textwrap

SCRIPT = """
import importlib, multiprocessing, os, subprocess, sys
os.environ["KERAS_BACKEND"] = "tensorflow"
import keras
import tensorflow as tf
import tensorflow.compat.v2 as v2
import tensorflow.keras.backend as K
from tensorflow import data
from tensorflow.keras import layers
from tensorflow.keras.optimizers.schedules import CosineDecay
from tensorflow.python.keras.layers import Dense
import datasets as beside

def names():
    return tf.__name__, keras.backend.backend()

if __name__ == "__main__":
    assert tf is v2 is beside.tf is importlib.import_module("tensorflow")
    assert tf is __import__("tensorflow")
    assert K is tf.keras.backend and data is tf.data and Dense is layers.Dense is keras.layers.Dense
    assert "tensorflow" not in sys.modules
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(names) == names() == ("steppe.tf", "steppe")
    other = "import builtins; print(type(builtins.__import__).__name__)"
    print(sys.argv[1:], subprocess.check_output([sys.executable, "-c", other], text=True), end="")
    for statement in ("import tensorflow.contrib.slim", "from tensorflow import Session"):
        try:
            exec(statement)
        except ImportError as error:
            assert "TensorFlow 2's style" in str(error)
    sys.exit(3)
"""


def python(*arguments, folder):
    environment = {k: x for k, x in os.environ.items() if k != "KERAS_BACKEND"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_script_and_its_workers_get_steppe_for_tensorflow(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "datasets.py").write_text("import tensorflow as tf")
    result = python("-m", "steppe", "run", "train.py", "-m", "--", "-h", folder=tmp_path)
    assert result.stdout == "['-m', '--', '-h'] builtin_function_or_method\n", result.stderr
    assert result.returncode == 3


def test_errors_are_reported_as_python_would(tmp_path):
    (tmp_path / "bad.py").write_text("1 / 0")
    plain = python("bad.py", folder=tmp_path)
    for form in (["bad.py"], ["-m", "bad"]):
        ours = python("-m", "steppe", "run", *form, folder=tmp_path)
        assert (ours.returncode, ours.stderr) == (1, plain.stderr)
    missing = python("-m", "steppe", "run", "none.py", folder=tmp_path)
    assert missing.returncode == 2 and "none.py" in missing.stderr


def test_a_profile_can_switch_too(tmp_path):
    (tmp_path / "train.py").write_text("import tensorflow as tf; print(tf.__name__)")
    result = python("-m", "steppe", "profile", "--tensorflow", "train.py", folder=tmp_path)
    assert result.stdout == "steppe.tf\n", result.stderr
    assert json.loads((tmp_path / "steppe-profile.json").read_text())


def test_the_notebooks_line_replaces_nothing_until_it_is_run(tmp_path):
    code = """
    import builtins, steppe, steppe.tf
    assert type(builtins.__import__) is type(len)
    steppe.as_tensorflow(); steppe.as_tensorflow()
    import tensorflow
    assert tensorflow is steppe.tf
    """
    result = python("-c", textwrap.dedent(code), folder=tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_notebooks_line_says_when_it_is_too_late(tmp_path):
    code = "import os; os.environ['KERAS_BACKEND'] = 'numpy'; import keras, steppe"
    assert "Restart" in python("-c", f"{code}; steppe.as_tensorflow()", folder=tmp_path).stderr
