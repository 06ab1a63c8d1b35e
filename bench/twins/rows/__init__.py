"""The comparisons that the current Keras backend can say. To add one, extend its family's list."""

import importlib

from bench.twins.rows.common import BACKEND

_FAMILIES = (
    """tapes recurrent transformers inputs machine plans spellings kernels interpreter
    variations weights""".split()
    + ["samplers"] * (BACKEND == "steppe")
)
COMPARISONS = sorted(
    (c for name in _FAMILIES for c in importlib.import_module(f"{__name__}.{name}").COMPARISONS),
    key=lambda comparison: (comparison.row is None, comparison.row),
)
