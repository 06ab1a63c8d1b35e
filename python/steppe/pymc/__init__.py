"""Samples unchanged PyMC models. It needs the `pymc` extra.

- `_graphs`, `_rewriting` and `_supports` get a model's graphs from PyMC and stabilise them.
- `_evaluation` turns a graph into steppe's ops, by the rules in `_ops`.
- `_density` and `_summing` add up the log density.
- `_sample`, `_start` and `_result` handle the arguments, the initial points and the result.
"""

from steppe.pymc._evaluation import TranslationError
from steppe.pymc._sample import sample

__all__ = ["TranslationError", "sample"]
