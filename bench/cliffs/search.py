"""Compares the two sides of a pair, and shrinks those that lie apart."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.cliffs.costs import agree, apart
from bench.cliffs.pairs import Pair
from bench.cliffs.programs import Misfit, Step, Store

LIMIT = 1.15

Measure = Callable[[Step, Step, float, float], float]


@dataclass(frozen=True)
class Comparison:
    pair: Pair
    a: Step
    b: Step
    # B's cost over A's.
    ratio: float

    def results_differ(self) -> bool:
        return self.pair.has_equal_results and not agree(self.a, self.b)

    def listing(self) -> str:
        lines = ["training" if self.pair.a.trains else "predicting"]
        lines += ["B's input is stored transposed"] * self.pair.b.swapped_input
        for a, b in zip(self.a.lines, self.b.lines, strict=True):
            lines += [f"  {a}"] if a == b else [f"A {a}", f"B {b}"]
        return "\n".join(f"    {line}" for line in lines)


def compare(pair: Pair, measure: Measure) -> Comparison:
    store = Store()
    a, b = Step(pair.a, store), Step(pair.b, store)
    work = b.elements / a.elements if pair.rewrite == "size" else 1
    return Comparison(pair, a, b, measure(a, b, work, LIMIT))


def shrink(found: Comparison, measure: Measure) -> Comparison:
    """Drops statements for as long as the sides stay as far apart, the same way round."""
    for pair in found.pair.smaller():
        try:
            smaller = compare(pair, measure)
        except Misfit:
            continue
        if (smaller.ratio > 1) == (found.ratio > 1) and apart(smaller.ratio) >= apart(found.ratio):
            return shrink(smaller, measure)
    return found
