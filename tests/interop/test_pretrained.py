"""A pretrained model, from its download to a C++ server and ONNX Runtime."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def test_the_example_learns_and_both_servers_answer_alike(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run("cmake", "--install", ROOT / "build", "--prefix", prefix)
    run("cmake", "-S", ROOT / "examples/cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build, "--target", "serve")

    example = ROOT / "examples/lora_to_serving.py"
    printed = run(sys.executable, example, tmp_path, "--server", build / "serve")
    rows = re.findall(r"^(.+): accuracy (\S+), from int8 by (\S+)$", printed, re.MULTILINE)
    assert [name for name, _, _ in rows] == ["float32", "int8", "ONNX Runtime", "C++"]
    for name, accuracy, apart in rows:
        assert float(accuracy) > 0.85, name
        # An int8 layer rounds its inputs, and a last bit can tip that.
        assert name == "float32" or float(apart) < 0.1, name
    for name in ("reviews.onnx", "reviews.steppe"):
        assert (tmp_path / name).stat().st_size < 75e6
