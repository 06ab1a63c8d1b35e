"""How `import keras` finds the backend. Each test starts a new interpreter."""

import json
import os
import subprocess
import sys

import pytest

REPORT = "import keras; print(keras.backend.backend(), type(keras.ops.ones(2)).__module__)"


@pytest.fixture
def python(tmp_path):
    def run(program, **settings):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("KERAS_")}
        return subprocess.run(
            [sys.executable, "-c", program],
            env=environment | {"KERAS_HOME": str(tmp_path)} | settings,
            capture_output=True,
            text=True,
        )

    return run


def fake_keras(folder, version):
    """The start of Keras's chain of imports, with neither a list nor a chain of backends."""
    backend = folder / "keras/src/backend"
    backend.mkdir(parents=True)
    (folder / "keras/__init__.py").write_text("import keras.src.backend.config")
    (folder / "keras/src/version.py").write_text(f"__version__ = {version!r}")
    for name in ("../__init__.py", "__init__.py", "config.py"):
        (backend / name).touch()
    return str(folder)


def test_the_environment_variable_is_enough_and_the_backend_may_be_imported_first(python):
    done = python(f"import keras_steppe.src.trainer; {REPORT}", KERAS_BACKEND="steppe")
    assert done.stdout.startswith("steppe steppe"), done.stderr
    assert done.stderr == ""


def test_keras_json_chooses_the_backend_unless_the_environment_does(python, tmp_path):
    (tmp_path / "keras.json").write_text(json.dumps({"backend": "steppe"}))
    assert python(REPORT).stdout.startswith("steppe steppe")
    done = python(f"{REPORT}; import sys; print('steppe' in sys.modules)", KERAS_BACKEND="numpy")
    assert done.stdout.split() == ["numpy", "numpy", "False"], done.stderr


def test_the_hook_imports_nothing_at_start_up(python):
    done = python(
        "import sys; del sys.modules['_steppe_keras_hook']\n"
        "import builtins; names, load = set(), builtins.__import__\n"
        "def note(name, scope=None, *args, **kwargs):\n"
        "    if scope and scope['__name__'] == '_steppe_keras_hook': names.add(name)\n"
        "    return load(name, scope, *args, **kwargs)\n"
        "builtins.__import__ = note\n"
        "import _steppe_keras_hook; _steppe_keras_hook.install(); print(*sorted(names))"
    )
    assert done.stdout.split() == ["os", "sys"], done.stderr


@pytest.mark.parametrize("version", ["3.14.0", "3.15.9", "3.17.0.dev1", "4.0.0"])
def test_an_unknown_keras_fails_clearly_and_only_for_steppe(version, python, tmp_path):
    path = fake_keras(tmp_path / "packages", version)
    done = python("import keras", KERAS_BACKEND="steppe", PYTHONPATH=path)
    assert f"ImportError: The steppe backend does not know Keras {version}" in done.stderr
    assert python("import keras", KERAS_BACKEND="jax", PYTHONPATH=path).returncode == 0
