import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_gradients, assert_same, sample
from steppe import nn

Q, K, V = sample(2, 3, 4, 5), sample(2, 6, 2, 5), sample(2, 6, 2, 7)
BIAS, MASK = sample(4, 3, 6), sample(2, 1, 3, 6, dtype="bool")


def by_definition(bias=0, mask=True, scale=5**-0.5, is_causal=False, attn_logits_soft_cap=None):
    scores = scale * np.einsum("btnh,bsnh->bnts", Q, K.repeat(2, axis=2))
    if cap := attn_logits_soft_cap:
        scores = cap * np.tanh(scores / cap)
    visible = mask & (np.tri(3, 6, dtype=bool) | (not is_causal))
    weights = np.where(visible.any(-1, keepdims=True), np.exp(scores + bias) * visible, 1)
    weights /= weights.sum(-1, keepdims=True)
    return np.einsum("bnts,bsnh->btnh", weights, V.repeat(2, axis=2))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": BIAS, "scale": 0.3},
        {"mask": MASK},
        {"mask": np.zeros(6, bool)},
        {"is_causal": True},
        {"bias": BIAS, "mask": MASK, "is_causal": True, "attn_logits_soft_cap": 0.8},
    ],
    ids=lambda options: "+".join(options) or "plain",
)
def test_values_and_gradients(options):
    expected = by_definition(**options)
    assert_same(nn.dot_product_attention(Q, K, V, **options), expected)
    assert_same(nn.dot_product_attention(Q, K.repeat(2, 2), V.repeat(2, 2), **options), expected)
    assert_gradients(lambda *x: nn.dot_product_attention(*x, **options), Q, K, V)


def test_the_bias_and_the_scale_have_gradients():
    assert_gradients(
        lambda bias, scale: nn.dot_product_attention(Q, K, V, bias, scale=scale), BIAS, sample()
    )


def test_any_number_of_batch_axes():
    assert_same(nn.dot_product_attention(Q[0], K[0], V[0]), by_definition()[0])
    assert_same(nn.dot_product_attention(Q[None], K[None], V[None]), by_definition()[None])


def test_dropout_zeroes_some_weights_and_scales_the_rest():
    one_hot = np.broadcast_to(np.eye(6)[:, None], (2, 6, 2, 6))
    weights = nn.dot_product_attention(Q, K, one_hot).numpy()
    noise = {"dropout_rate": 0.25, "dropout_key": steppe.random.key(0)}
    dropped = nn.dot_product_attention(Q, K, one_hot, **noise)
    kept = dropped.numpy() != 0
    assert 0.6 < kept.mean() < 0.9
    assert_same(dropped, weights * kept / 0.75)
    assert_gradients(lambda *x: nn.dot_product_attention(*x, **noise), Q, K, V)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_inputs_keep_their_dtype_with_a_wider_bias(dtype):
    found = nn.dot_product_attention(*(xp.array(x, dtype) for x in (Q, K, V)), BIAS, MASK)
    assert found.dtype.name == dtype
    np.testing.assert_allclose(found.numpy().astype(float), by_definition(BIAS, MASK), atol=2**-5)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"query": Q[0]}, "each must be"),
        ({"query": Q[:1]}, "batch axes"),
        ({"query": Q[:, :, :3]}, "multiple of"),
        ({"query": Q[..., :4]}, "one depth"),
        ({"value": V[:, :5]}, "only in their last axis"),
        ({"mask": MASK[:, 0]}, r"mask has shape \(2, 3, 6\).*\(2, 4, 3, 6\)"),
        ({"bias": BIAS[None, None]}, "bias has shape"),
        ({"scale": np.ones(5)}, "scalar"),
        ({"attn_logits_soft_cap": 0.0}, "positive"),
        ({"dropout_rate": 0.1}, "needs a random key"),
    ],
)
def test_bad_arguments_name_the_op_and_the_rule(change, reason):
    with pytest.raises(ValueError, match=f"dot_product_attention: .*{reason}"):
        nn.dot_product_attention(**{"query": Q, "key": K, "value": V} | change)
