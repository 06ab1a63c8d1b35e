"""The Makefile's steps that set up a checkout's virtual environment."""

import filecmp
import json
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

SOURCES = Path(__file__).resolve().parent


def install(group: str) -> None:
    """Installs the requirements of `build`, or those of one of the project's extras."""
    settings = tomllib.loads((SOURCES.parent / "pyproject.toml").read_text())
    if group == "build":
        wanted = settings["build-system"]["requires"] + settings["project"]["dependencies"]
    else:
        wanted = settings["project"]["optional-dependencies"][group]
    programs = ["cmake", "ninja"] if group == "build" else []
    wanted += [name for name in programs if not shutil.which(name)]
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", *wanted], check=True)


def link(built: str) -> None:
    """Makes the sources importable, with the extension and the stubs from the folder `built`."""
    for file in [*Path(built).glob("_engine.*.so"), *Path(built).glob("_engine/*.pyi")]:
        _replace(file, SOURCES / "steppe" / file.relative_to(built))
    # These go in one file, because the path must be set before the hooks' lines run.
    lines = [str(SOURCES), *(hook.read_text().strip() for hook in SOURCES.glob("*.pth"))]
    _write(Path(sysconfig.get_path("purelib"), "steppe_checkout.pth"), "\n".join(lines) + "\n")
    command = Path(sysconfig.get_path("scripts"), "steppe")
    _write(command, f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m steppe "$@"\n')
    command.chmod(0o755)


def sources(build: str) -> None:
    """Prints what the compiler is given in the folder `build`: files, or groups of them."""
    commands = json.loads(Path(build, "compile_commands.json").read_text())
    files = {command["file"] for command in commands if "/nanobind/src/" not in command["file"]}
    print("\n".join(sorted(files)))


def _write(target: Path, text: str) -> None:
    """Writes only if the text differs, since a running check may be reading the file."""
    if not target.exists() or target.read_text() != text:
        target.write_text(text)


def _replace(source: Path, target: Path) -> None:
    """Copies by renaming: a process that has loaded the old library keeps running."""
    if target.exists() and filecmp.cmp(source, target):
        return
    target.parent.mkdir(exist_ok=True)
    Path(shutil.copy2(source, f"{target}.new")).replace(target)


if __name__ == "__main__":
    command, argument = sys.argv[1:]
    {"install": install, "link": link, "sources": sources}[command](argument)
