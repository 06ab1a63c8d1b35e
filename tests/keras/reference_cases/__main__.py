"""Runs the named cases on the chosen backend: python -m reference_cases FOLDER NAME..."""

import pickle
import sys
from pathlib import Path

from . import CASES, saved_files

folder, names = Path(sys.argv[1]), sys.argv[2:]
results = {
    name: saved_files.write(folder) if name == saved_files.NAME else CASES[name]() for name in names
}
(folder / "results").write_bytes(pickle.dumps(results))
