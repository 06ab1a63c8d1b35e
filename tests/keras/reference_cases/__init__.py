"""Keras programs that must give the same numbers on steppe and on JAX.

A case takes no arguments, draws its own weights and data, and returns nested NumPy arrays.
"""

from . import (
    applications,
    attention,
    convolution,
    embeddings,
    images,
    layers,
    linalg,
    models,
    numpy_ops,
    objectives,
    ops,
    optimizers,
    promotion,
)

CASES = {
    f"{group.__name__.rpartition('.')[2]}/{name}": case
    for group in (
        models,
        applications,
        layers,
        convolution,
        images,
        attention,
        embeddings,
        optimizers,
        objectives,
        ops,
        linalg,
        numpy_ops,
        promotion,
    )
    for name, case in group.CASES.items()
}
