"""Makes joblib's workers give the same bits as their parent.

The order of sums depends on the planned thread count, and joblib lowers OMP_NUM_THREADS.
"""

import os
import sys

from steppe import _engine

_PARENTS_SETTING = "_STEPPE_OMP_NUM_THREADS"


def follow_parent() -> None:
    """In a worker, plans for the parent's thread count. Elsewhere, saves it for the workers."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().name.startswith("LokyProcess"):
        _engine.plan_for_openmp_setting(os.environ.get(_PARENTS_SETTING, ""))
    elif setting := os.environ.get("OMP_NUM_THREADS"):
        os.environ[_PARENTS_SETTING] = setting
    else:
        os.environ.pop(_PARENTS_SETTING, None)
