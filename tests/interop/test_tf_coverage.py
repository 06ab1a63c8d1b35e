"""Every name that steppe.tf offers appears in a comparison with TensorFlow.

Keras's own names are left to its tests.
"""

import re
import types
from pathlib import Path

import keras
import tensorflow

import steppe.tf
from steppe.tf._callers import PublicModule
from steppe.tf.keras._backend_functions import FUNCTIONS

HERE = Path(__file__).parent


def own_members(owner):
    """Those of a class come from steppe.tf's own bases."""
    bases = owner.__mro__ if isinstance(owner, type) else [owner]
    own = [x for x in bases if not isinstance(x, type) or x.__module__.startswith("steppe.tf")]
    return {name: x for base in own for name, x in vars(base).items() if name[0] != "_"}


def offered(ours, theirs, path, seen):
    """A module also holds what it imports for its own use, which TensorFlow's has not."""
    for name, value in own_members(ours).items():
        is_module = isinstance(value, types.ModuleType)
        home = value.__name__ if is_module else str(getattr(value, "__module__", ""))
        is_another = home.startswith(("tensorflow", keras.__name__, steppe.tf.keras.__name__))
        if is_another or not hasattr(theirs, name) or id(value) in seen:
            continue
        if isinstance(value, PublicModule | type):
            seen.add(id(value))
            yield from offered(value, getattr(theirs, name), f"{path}.{name}", seen)
        if not is_module:
            yield f"{path}.{name}"


def test_every_name_is_compared():
    files = [*HERE.glob("tf_*_cases.*"), *HERE.glob("test_tf_*.py")]
    files += [HERE.parent / "python" / "tf_seed_programs.py"]
    files.remove(Path(__file__))
    words = set(re.findall(r"\w+", " ".join(file.read_text() for file in files)))
    paths = [*offered(steppe.tf, tensorflow, "tf", {id(steppe.tf)})]
    paths += [f"tf.keras.backend.{name}" for name in FUNCTIONS]
    assert len(paths) > 800
    assert [path for path in paths if path.rpartition(".")[2] not in words] == []
