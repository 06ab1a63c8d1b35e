"""Keras programs that must give the same numbers on steppe and on JAX.

A case takes no arguments, draws its own weights and data, and returns nested NumPy arrays.
"""

from . import layers, models, objectives, ops, optimizers

CASES = {
    f"{group.__name__.rpartition('.')[2]}/{name}": case
    for group in (models, layers, optimizers, objectives, ops)
    for name, case in group.CASES.items()
}
