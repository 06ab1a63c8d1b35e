"""The table of patches to Keras: each is applied, and none can lose its target in silence."""

import functools
import importlib
import inspect
import os
import subprocess
import sys
from pathlib import Path

import keras
import pytest

import _steppe_keras_hook as hook
import _steppe_keras_patches
from _steppe_keras_patches import BOTH, METHOD, MODULE, PATCHES, TF, TF_PATCHES

RELEASE = ".".join(keras.__version__.split(".")[:2])
OF_KERAS = [patch for patch in PATCHES if patch.module.startswith("keras.")]


def is_steppes(value):
    """Whether its code is in one of steppe's modules. `wraps` copies `__module__`, not that."""
    if isinstance(value, property) or inspect.ismethod(value):
        value = value.fget if isinstance(value, property) else value.__func__
    home = value.__globals__["__name__"] if inspect.isfunction(value) else type(value).__module__
    return home.split(".")[0] in ("steppe", "keras_steppe", "_steppe_keras_hook")


def test_every_patch_has_a_reason_and_supported_releases():
    for patch in PATCHES + TF_PATCHES:
        assert patch.reason and patch.releases and set(patch.releases) <= set(BOTH), patch


def test_just_the_patches_for_this_release_are_applied():
    applied = {patch for patch, _ in hook._applied if patch in OF_KERAS}
    assert applied == {patch for patch in OF_KERAS if RELEASE in patch.releases}


def test_every_target_has_been_replaced():
    for patch in OF_KERAS:
        for target in patch.targets.split() if RELEASE in patch.releases else ():
            module = importlib.import_module(patch.module)
            value = functools.reduce(getattr, target.split("."), module)
            if target == "PLUGGABLE_BACKENDS":
                assert "steppe" in value
            elif patch.change == "lazy_tensorflow.seed_later":
                assert is_steppes(value.random.set_seed)
            else:
                assert is_steppes(value), (patch.module, target)


@pytest.mark.parametrize(
    ("kind", "module", "target"),
    [
        (MODULE, "keras.src.utils.naming", "gone"),
        (MODULE, "keras.src.gone", "result_type"),
        (METHOD, "keras.src.layers.core.dense", "Gone.call"),
        (METHOD, "keras.src.layers.core.dense", "Dense.gone"),
    ],
)
def test_keras_does_not_import_if_a_target_has_gone(kind, module, target):
    row = (kind, module, target, "normalization.amend", BOTH, "")
    program = f"import _steppe_keras_patches as t; t.PATCHES += (t.Patch{row},); import keras"
    environment = os.environ | {"KERAS_BACKEND": "steppe"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert (
        f"ImportError: The steppe backend does not know Keras {keras.__version__}: "
        f"the patch 'normalization.amend' does not find {module}.{target}."
    ) in done.stderr


def test_the_table_lists_what_steppe_tf_changes():
    script = Path(__file__).with_name("tf_changes.py")
    changed = subprocess.check_output([sys.executable, script], text=True).split()
    rows = [patch for patch in TF_PATCHES if RELEASE in patch.releases]
    listed = {f"{row.module}.{name}" for row in rows for name in row.targets.split()}
    assert "keras.src.layers.layer.Layer.__call__" in changed
    assert set(changed) <= listed


def test_a_target_of_steppe_tf_that_has_gone_is_reported(monkeypatch):
    hook.check_tf_targets()
    row = TF_PATCHES[0]._replace(kind=TF, targets="Layer.gone")
    monkeypatch.setattr(_steppe_keras_patches, "TF_PATCHES", (row,))
    with pytest.raises(ImportError, match=r"does not find keras\.src\.layers\.layer\.Layer\.gone"):
        hook.check_tf_targets()
