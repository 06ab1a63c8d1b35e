"""The comparisons that the current Keras backend can say. To add one, extend its family's list."""

from twins.rows import inputs, machine, recurrent, samplers, tapes, transformers, variations

_FAMILIES = (tapes, recurrent, transformers, inputs, machine, samplers, variations)
COMPARISONS = sorted(
    (comparison for family in _FAMILIES for comparison in family.COMPARISONS),
    key=lambda comparison: (comparison.row is None, comparison.row),
)
