"""The kinds of statement, as the two text files beside this one give them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Move:
    name: str
    ranks: tuple[int, ...]
    traits: frozenset[str]
    # Python expressions that mean the same.
    spellings: tuple[str, ...]


def blocks(file: str) -> Iterator[Move]:
    text = Path(__file__).with_name(file).read_text()
    for name, words, lines in re.findall(r"^\[(.+): (.+)\]\n((?:.+\n)+)", text, re.MULTILINE):
        ranks = tuple(int(word) for word in words.split() if word.isdigit())
        traits = frozenset(word for word in words.split() if word.isalpha())
        yield Move(name, ranks, traits, tuple(lines.splitlines()))


SPELT = list(blocks("spellings.txt"))
SINGLE = [
    Move(block.name, block.ranks, block.traits, (line,))
    for block in blocks("statements.txt")
    for line in block.spellings
]
