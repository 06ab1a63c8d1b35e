"""The cliff finder: its spellings mean the same, and by their counts they cost the same."""

import re

import keras
import numpy as np
import pytest
from counting import MACHINES, counted, planned_for

import steppe
from bench.cliffs.costs import apart
from bench.cliffs.moves import SINGLE, SPELT, Move
from bench.cliffs.pairs import HARMLESS, Pair, draw_pair
from bench.cliffs.programs import Program, Statement, Step, Store
from bench.cliffs.search import LIMIT, compare, shrink

SHAPES = {2: (9, 12), 3: (3, 7, 6), 4: (2, 7, 9, 6)}
NOT_DRAWN = {
    "they compute nothing": "convert_to_numpy convert_to_tensor is_tensor empty empty_like",
    "they are spelt as operators, or as a tape": "get_item grad",
    "their shapes depend on values": "bincount nonzero unique",
    "they are complex, or need to be": "eig polar view_as_complex view_as_real",
    "they end a program": "ctc_decode lstsq matrix_rank",
}
# In the FLOPs of a product: what `map` and copy kernels take in L1 and L2 on a Zen 3.
ELEMENT_FLOPS, BYTE_FLOPS = 8, 2


def count_ratio(a, b, work, limit):
    """B's planned work over A's, in place of their times. It has no noise, and runs nothing."""

    def cost(step):
        step.run()
        counts = counted(step.run)
        others = ELEMENT_FLOPS * counts["elements"] + BYTE_FLOPS * counts["bytes"]
        return counts["product_flops"] + others

    with planned_for(MACHINES["2 threads, 1 MiB"]):
        return cost(b) / cost(a) / work


def results(move, **options):
    shape = SHAPES[move.ranks[len(move.spellings) % len(move.ranks)]]
    step = Step(Program(shape, (Statement(move, 5, 8, 2, **options),), trains=True), Store())
    return [np.asarray(value) for value in step.run()]


def assert_close(found, expected, what):
    for a, b in zip(found, expected, strict=True):
        assert np.isfinite(a).all(), what
        np.testing.assert_allclose(a, b, rtol=2e-3, atol=1e-4, err_msg=what)


@pytest.mark.parametrize(
    "move", [move for move in SPELT if "random" not in move.traits], ids=lambda move: move.name
)
def test_the_spellings_of_a_block_agree(move):
    expected = results(move)
    for i, text in enumerate(move.spellings[1:], 1):
        assert_close(results(move, spelling=i), expected, text)
    if "anywhere" in move.traits and not re.search(r"\bchance\b", move.spellings[0]):
        assert_close(results(move, transposed=True), expected, "transposed")


def test_harmless_ops_change_nothing():
    for text in HARMLESS:
        assert_close(results(SPELT[0], harmless=text), results(SPELT[0]), text)


@pytest.mark.parametrize("name", dict.fromkeys(move.name for move in SINGLE))
def test_the_other_statements_agree_with_the_interpreter(name):
    for move in (move for move in SINGLE if move.name == name):
        keras.utils.set_random_seed(0)
        found = results(move)
        steppe.config.set_reference_mode(True)
        try:
            keras.utils.set_random_seed(0)
            assert_close(found, results(move), move.spellings[0])
        finally:
            steppe.config.set_reference_mode(False)


def test_all_of_keras_ops_is_drawn():
    texts = [*HARMLESS, *(text for move in SPELT + SINGLE for text in move.spellings)]
    words = re.findall(r"\w+", " ".join([*texts, *NOT_DRAWN.values()]))
    ops = {name: op for name, op in vars(keras.ops).items() if name[0] != "_" and callable(op)}
    drawn = {id(ops[word]) for word in words if word in ops}
    assert [name for name, op in ops.items() if id(op) not in drawn] == []


def test_random_pairs_hold_the_same_work():
    """`make cliffs` times them. Counts see less: not strides, short rows or a kernel's speed."""
    ratios = {seed: apart(compare(draw_pair(seed), count_ratio).ratio) for seed in range(100)}
    assert len({seed: ratio for seed, ratio in ratios.items() if ratio > LIMIT}) <= 10
    assert max(ratios.values()) <= 2


def test_a_costlier_spelling_is_found_and_shrunk():
    costly = Move("costly", (2,), frozenset(), ("x @ w(d, n)", "x @ w(d, d) @ w(d, d) @ w(d, n)"))
    other = Statement(SPELT[0], 1, 8, 2)
    a, b = (Program((99, 64), (other, Statement(costly, 2, 8, 2, i), other), True) for i in (0, 1))
    found = shrink(compare(Pair("spelling", a, b), count_ratio), count_ratio)
    assert found.ratio > 2
    assert [statement.move for statement in found.pair.b.statements] == [costly]
