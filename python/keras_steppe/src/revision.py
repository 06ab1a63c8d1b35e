"""Counts the edits to layers and variables, so that an unchanged model need not be searched."""

import itertools

_numbers = itertools.count(1)
current = 0


def advance() -> None:
    global current
    current = next(_numbers)
