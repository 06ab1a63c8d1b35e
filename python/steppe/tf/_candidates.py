"""Losses over a sample of many classes, as for word embeddings."""

import math
from typing import Any, NamedTuple

import steppe
import steppe.numpy as xp
from steppe import Tensor, nn, random
from steppe.tf._conversion import tensor
from steppe.tf._indexing import take
from steppe.tf._op import op
from steppe.tf._seeds import SEEDS
from steppe.tf.dtypes import float32, float64, int64


class Candidates(NamedTuple):
    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


@op
def log_uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int | None = None,
) -> Candidates:
    """Class `k` has the probability `log((k + 2) / (k + 1)) / log(range_max + 1)`."""
    key, whole = SEEDS.next_key(seed, "log_uniform"), math.log(range_max + 1)

    def chance(classes: Tensor) -> Tensor:
        return xp.divide(xp.log1p(1 / (xp.astype(classes, float32) + 1)), whole)

    tries: Any = num_sampled
    if unique:
        if num_sampled > range_max:
            raise ValueError(f"Cannot sample {num_sampled} distinct classes of {range_max}.")
        # Sampling without replacement: each class waits an exponential time at the rate of its
        # probability, and the earliest win.
        waits = xp.log1p(-random.uniform(key, (range_max,))) / chance(xp.arange(range_max))
        times, drawn = xp.top_k(waits, num_sampled)
        tries = xp.maximum(-times[-1], num_sampled)
    else:
        spread = random.uniform(key, (num_sampled,), 0, whole, float64)
        drawn = xp.minimum(xp.floor(xp.expm1(spread)), range_max - 1)

    def expected(classes: Tensor) -> Tensor:
        p = chance(classes)
        return xp.negative(xp.expm1(tries * xp.log1p(-p))) if unique else p * tries

    return Candidates(xp.astype(drawn, int64), expected(tensor(true_classes)), expected(drawn))


def _logits(
    weights: Any, biases: Any, labels: Any, inputs: Any, sampled: Any, removes_hits: bool
) -> tuple[Tensor, Tensor]:
    """The logits of the true classes and then of the sampled ones, and their targets."""
    w, b, x, ids = tensor(weights), tensor(biases), tensor(inputs), tensor(labels)
    drawn, true_counts, drawn_counts = (steppe.stop_gradient(tensor(each)) for each in sampled)

    def rows(table: Tensor, picks: Tensor) -> Tensor:
        return take(table, xp.astype(picks, int64), 0, 0, "A sampled loss")

    true = xp.sum(rows(w, ids) * x[:, None], -1) + rows(b, ids)
    true -= xp.log(xp.astype(true_counts, x.dtype))
    others = x @ rows(w, drawn).T + rows(b, drawn) - xp.log(xp.astype(drawn_counts, x.dtype))
    if removes_hits:
        others = xp.where(xp.any(ids[..., None] == drawn, 1), float32.min, others)
    targets = [xp.full_like(true, 1 / true.shape[1]), xp.zeros_like(others)]
    return xp.concatenate([true, others], 1), xp.concatenate(targets, 1)


@op
def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
) -> Tensor:
    sampled = sampled_values or log_uniform_candidate_sampler(
        labels, num_true, num_sampled, True, num_classes
    )
    logits, targets = _logits(weights, biases, labels, inputs, sampled, remove_accidental_hits)
    return xp.sum(nn.binary_crossentropy(targets, logits, from_logits=True), 1)


@op
def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
) -> Tensor:
    sampled = sampled_values or log_uniform_candidate_sampler(
        labels, num_true, num_sampled, True, num_classes, seed
    )
    logits, targets = _logits(weights, biases, labels, inputs, sampled, remove_accidental_hits)
    return nn.categorical_crossentropy(targets, logits, from_logits=True)
