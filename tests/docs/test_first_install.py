"""A first build that cannot work says what to do."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from pages import ROOT

CMAKE = shutil.which("cmake") or shutil.which("cmake", path=sysconfig.get_path("scripts"))


def refusal(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode != 0
    return " ".join((done.stdout + done.stderr).split())


def test_no_compiler(tmp_path):
    said = refusal(CMAKE, "-S", ROOT, "-B", tmp_path, CXX=str(tmp_path / "missing"))
    assert "needs a C++20 compiler" in said
    assert "apt install g++" in said


def test_another_system(tmp_path):
    assert "inside WSL" in refusal(CMAKE, "-S", ROOT, "-B", tmp_path, "-DCMAKE_SYSTEM_NAME=Darwin")


def test_an_old_python(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10)")
    command = "make", "-C", tmp_path, "-f", ROOT / "Makefile", ".venv/bin/python"
    assert "needs Python 3.11" in refusal(*command, PYTHONPATH=str(tmp_path))
    assert not (tmp_path / ".venv").exists()


def test_no_python_headers(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        f'cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\nadd_subdirectory("{ROOT}/python" p)'
    )
    python = f"-DPython_EXECUTABLE={sys.executable}", f"-DPython_INCLUDE_DIR={tmp_path}/missing"
    assert "apt install python3-dev" in refusal(CMAKE, "-S", tmp_path, "-B", tmp_path, *python)


@pytest.mark.parametrize(
    ("pretence", "advice"),
    [
        ("sys.version_info = (3, 10, 0)", "needs Python 3.11"),
        ("sys.platform = 'win32'", "inside WSL"),
        ("sys.platform = 'darwin'", "Linux container"),
    ],
)
def test_pip_is_refused_before_it_resolves_dependencies(pretence, advice, tmp_path):
    script = f"""
import os, sys
import scikit_build_core.build.metadata, scikit_build_core.build.wheel
os.chdir({str(ROOT)!r})
{pretence}
scikit_build_core.build.prepare_metadata_for_build_wheel({str(tmp_path)!r})
"""
    assert advice in refusal(sys.executable, "-c", script)
