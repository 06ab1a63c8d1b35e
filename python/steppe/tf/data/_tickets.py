"""Gives each call of a data set's function the position and the salt of its random draws."""

import collections

import numpy as np

from steppe import _tree
from steppe.tf._seeds import SEEDS
from steppe.tf.data._elements import Elements

# What one iterator knows: how many passes each stage has begun for it.
Reading = collections.Counter[object]


class Tickets:
    """As in TensorFlow, seeded draws start again with each iterator, but go on under `repeat`."""

    def __init__(self) -> None:
        self._salt = SEEDS.fixed_salt()

    def attach(self, elements: Elements, reading: Reading) -> Elements:
        """Gives the pairs (ticket, element)."""
        number = reading[self]
        reading[self] += 1
        salt = SEEDS.fresh_salt() if self._salt is None else self._salt
        template = np.array([[number, 0], salt], "uint32")
        structure = paired = None
        for index, (own, leaves) in enumerate(elements):
            if paired is None or own != structure:
                structure, paired = own, _tree.flatten((0, _tree.unflatten(own, leaves)))[1]
            ticket = template.copy()
            ticket[0, 1] = index % 2**32
            yield paired, [ticket, *leaves]
