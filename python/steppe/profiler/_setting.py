"""The part of the setting that only Python knows."""

import os
import platform
import sys

from steppe._sources import as_text

_PACKAGES = ("numpy", "keras")
_VARIABLES = ("STEPPE_", "KERAS_BACKEND", "OMP_NUM_THREADS", "MALLOC_", "LD_PRELOAD")


def python_setting() -> dict[str, str]:
    """It imports nothing: a package counts if the program has loaded it."""
    setting = {"python": platform.python_version()}
    for name in _PACKAGES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            setting[name] = str(version)
    if "keras" in setting:
        config = sys.modules["keras"].config
        policy = config.dtype_policy()
        setting["keras_backend"] = config.backend()
        setting |= {"dtype_policy": policy.name, "compute_dtype": policy.compute_dtype}
    for name, value in os.environ.items():
        if name.startswith(_VARIABLES):
            setting[as_text(f"${name}")] = as_text(value)
    return setting
