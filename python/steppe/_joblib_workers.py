"""Keeps a parent's bits in joblib's workers, for which joblib lowers OMP_NUM_THREADS."""

import os
import sys

from steppe import _engine

_PARENTS_SETTING = "_STEPPE_OMP_NUM_THREADS"


def follow_parent() -> None:
    """A worker plans as its parent does. Any other process leaves its setting for its workers."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().name.startswith("LokyProcess"):
        _engine.plan_for_openmp_setting(os.environ.get(_PARENTS_SETTING, ""))
    elif setting := os.environ.get("OMP_NUM_THREADS"):
        os.environ[_PARENTS_SETTING] = setting
    else:
        os.environ.pop(_PARENTS_SETTING, None)
