"""The manual's pages, the snippets in them, and how to run those."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

# The train.py that the manual's commands name.
TRAIN = """
import keras, numpy as np
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(np.ones((8, 2)), np.ones(8), verbose=0)
"""


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def quoted_file(snippet):
    """The file that a snippet's first line names, if it is an excerpt."""
    named = re.match(r"(?://|#) (\S+/\S+\.\w+)\n", snippet)
    return named and ROOT / named[1]


def programs(page, language):
    """The snippets that are no excerpts, and so can be run."""
    return [snippet for snippet in snippets(page, language) if not quoted_file(snippet)]


def users_commands(page):
    """The shell lines that use an installed steppe. Those that install or build it are left out."""
    lines = "".join(snippets(page, "sh")).splitlines()
    return [line for line in lines if line.startswith(("steppe ", "KERAS_BACKEND="))]


def run_in(folder, *command, python=sys.executable):
    """Runs a command with the virtual environment of `python` on its PATH."""
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    settings = os.environ | {"KERAS_BACKEND": "steppe", "PATH": path}
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_python(page, folder, python=sys.executable):
    """Runs a page's Python snippets as one script."""
    (folder / "page.py").write_text("\n".join(programs(page, "python")))
    run_in(folder, python, "page.py", python=python)


def run_commands(page, folder, python=sys.executable):
    (folder / "train.py").write_text(TRAIN)
    for command in users_commands(page):
        if "after.json" in command:
            (folder / "after.json").write_bytes((folder / "before.json").read_bytes())
        run_in(folder, "sh", "-c", command, python=python)
