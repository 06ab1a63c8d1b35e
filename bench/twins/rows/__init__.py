"""The comparisons that the current Keras backend can say. To add one, extend its family's list."""

from twins.rows import (
    inputs,
    interpreter,
    kernels,
    machine,
    plans,
    recurrent,
    samplers,
    spellings,
    tapes,
    transformers,
    variations,
    weights,
)

_FAMILIES = (
    tapes,
    recurrent,
    transformers,
    inputs,
    machine,
    samplers,
    plans,
    spellings,
    kernels,
    interpreter,
    variations,
    weights,
)
COMPARISONS = sorted(
    (comparison for family in _FAMILIES for comparison in family.COMPARISONS),
    key=lambda comparison: (comparison.row is None, comparison.row),
)
