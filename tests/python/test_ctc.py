"""CTC against a sum over every alignment."""

import collections
import itertools

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, sample
from steppe import nn

LOGITS = 2 * sample(2, 5, 3)
LENGTHS = np.array([5, 3])


def likelihoods(logits, blank):
    """Of each labelling, the likeliest first."""
    probabilities = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    totals = collections.Counter()
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != blank)
        totals[labels] += probabilities[range(len(path)), path].prod()
    return totals.most_common()


def filled(labels, length=5):
    return [*labels, *[-1] * (length - len(labels))]


@pytest.mark.parametrize("blank", [0, 2])
def test_the_loss_of_every_labelling(blank):
    labellings, expected = zip(*likelihoods(LOGITS[0, :4], blank), strict=True)
    rows = len(labellings)
    logits = np.tile(np.where(np.arange(5)[:, None] < 4, LOGITS[0], np.nan), (rows, 1, 1))
    labels, counts = [filled(x) for x in labellings], [len(x) for x in labellings]
    losses = nn.ctc_loss(labels, logits, counts, [4] * rows, blank)
    np.testing.assert_allclose(np.exp(-losses.numpy()), expected, rtol=1e-12)


def test_the_loss_has_second_derivatives():
    def total(logits):
        return xp.sum(nn.ctc_loss([[1, 1, 2], [2, 0, 0]], logits, [3, 1], LENGTHS))

    assert_gradients(total, LOGITS)
    assert_gradients(steppe.grad(total), LOGITS)


def test_labels_that_do_not_fit_cost_much_but_not_infinitely():
    loss, gradient = steppe.value_and_grad(lambda x: xp.sum(nn.ctc_loss([[1, 1, 1]], x, [3], [3])))(
        LOGITS[:1]
    )
    assert float(loss) == pytest.approx(1e5, abs=20)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("blank", [0, 2])
def test_a_wide_beam_finds_every_labelling_in_order(blank):
    decode = steppe.function(lambda *x: nn.ctc_decode(*x, "beam_search", 64, 30, True, blank))
    labels, scores = decode(LOGITS, LENGTHS)
    for row, length in enumerate(LENGTHS):
        expected = likelihoods(LOGITS[row, :length], blank)
        expected += [((), 0)] * (30 - len(expected))
        assert labels[:, row].tolist() == [filled(x) for x, _ in expected]
        np.testing.assert_allclose(np.exp(scores[row]), [p for _, p in expected], rtol=1e-12)


def test_greedy_decoding_drops_blanks_and_repeats():
    logits = np.eye(3)[[[1, 1, 2, 1, 0], [2, 0, 0, 1, 1]]]
    labels, scores = nn.ctc_decode(logits, LENGTHS, mask_index=-1)
    assert (labels.tolist(), scores.tolist()) == ([[filled([1, 1, 0]), filled([0])]], [[-5], [-3]])
    labels, _ = nn.ctc_decode(logits, LENGTHS, merge_repeated=False, mask_index=-1)
    assert labels.tolist() == [[filled([1, 1, 1, 0]), filled([0, 0])]]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: nn.ctc_loss([[3], [1]], LOGITS, [1, 1], LENGTHS).numpy(), IndexError, "ctc.* 3 "),
        (lambda: nn.ctc_loss([[1]], LOGITS, [1], LENGTHS), ValueError, r"ctc_loss.*\(1, 1\)"),
        (lambda: nn.ctc_decode(LOGITS, [5]), ValueError, r"ctc_decode.*lengths.*\(1,\)"),
        (lambda: nn.ctc_decode(LOGITS, LENGTHS, mask_index=3), ValueError, "blank, 3"),
        (lambda: nn.ctc_decode(LOGITS, LENGTHS, "beam_search", 2, 3), ValueError, "top_paths is 3"),
    ],
)
def test_errors_name_the_op_and_the_cause(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
