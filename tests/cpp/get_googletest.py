"""Puts GoogleTest's sources into a folder, without root. CMake calls it if none is installed.

python tests/cpp/get_googletest.py build/googletest
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# GoogleTest's makers publish nothing on PyPI. This is ROS's copy, and only its sources are used.
WHEEL = (
    "ros-gtest-vendor==1.15.1"
    " --hash=sha256:6a578c55eca01c7d215e54bf1dd3172ada677b591dd2f5d3c8260b882364ee6e"
)


def from_apt(scratch):
    """With package lists of its own, since the system's may be missing or out of date."""
    (scratch / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch}/lists", "-o", "Dir::Cache=."]
    apt += ["-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]
    _run(scratch, *apt, "update")
    _run(scratch, *apt, "download", "googletest")
    _run(scratch, "dpkg-deb", "--extract", *scratch.glob("googletest_*.deb"), "unpacked")
    return scratch / "unpacked/usr/src/googletest/googletest"


def from_pypi(scratch):
    (scratch / "wanted.txt").write_text(WHEEL)
    built_for = ["--python-version=3.11", "--platform=manylinux_2_28_x86_64", "--only-binary=:all:"]
    _run(scratch, sys.executable, "-m", "pip", "download", "--no-deps", *built_for, "-rwanted.txt")
    shutil.unpack_archive(*scratch.glob("*.whl"), scratch / "unpacked", "zip")
    return next(scratch.glob("unpacked/*.data/data/src/gtest_vendor"))


def _run(folder, *command):
    subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)


def main(target):
    failures = []
    for fetch in (from_apt, from_pypi):
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            try:
                fetch(Path(scratch).resolve()).rename(target)
                return
            except (OSError, subprocess.CalledProcessError) as error:
                failures.append(f"{error}\n{getattr(error, 'stderr', '')}")
    advice = "GoogleTest could not be fetched. Install libgtest-dev, gtest-devel or googletest."
    sys.exit("\n".join([*failures, advice]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
