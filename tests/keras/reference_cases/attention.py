"""Attention, as an op and as layers: results, and gradients for weights and inputs."""

from functools import partial

import keras
import numpy as np
from keras import layers, ops

from .common import integers, normal, results_and_gradients, uniform, with_fixed_weights

BATCH, QUERIES, KEYS, HEADS, DEPTH, WIDTH = 2, 5, 7, 4, 3, 6


def mask_of(*shape):
    return uniform(*shape) > 0.3


# The second query of the first row sees no key.
MASK = mask_of(BATCH, QUERIES, KEYS)
MASK[0, 1] = False


def op(groups=HEADS, bias=None, **options):
    inputs = [normal(BATCH, QUERIES, HEADS, DEPTH)]
    inputs += [normal(BATCH, KEYS, groups, DEPTH, seed=seed) for seed in (1, 2)]
    inputs += [normal(*bias)] if bias else []
    return results_and_gradients(partial(ops.dot_product_attention, **options), inputs)


def with_gradients(layer):
    """A key's bias shifts all scores of a row alike: its gradient is only rounding noise."""
    return [v for v in layer.trainable_variables if not v.path.endswith("key/bias")]


def projected(make, shapes=((BATCH, QUERIES, WIDTH), (BATCH, KEYS, WIDTH)), **arguments):
    layer = make()
    layer.build(*shapes)
    inputs = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    call = partial(with_fixed_weights(layer), **arguments)
    return results_and_gradients(call, inputs, with_gradients(layer))


def unprojected(make, **arguments):
    layer, inputs = make(), [normal(BATCH, QUERIES, WIDTH), normal(BATCH, KEYS, WIDTH)]
    layer.build([x.shape for x in inputs])
    with_fixed_weights(layer)
    return results_and_gradients(
        lambda *x: layer(list(x), **arguments), inputs, layer.trainable_variables
    )


def shared_block():
    """One transformer block applied three times, under the mask of an embedding."""
    tokens = keras.Input((QUERIES,), dtype="int32")
    h = layers.Embedding(4, WIDTH, mask_zero=True)(tokens)
    attend, norm = layers.MultiHeadAttention(2, DEPTH), layers.LayerNormalization()
    widen, narrow = layers.Dense(8, "gelu"), layers.Dense(WIDTH)
    for _ in range(3):
        h = h + attend(h, h)
        h = h + narrow(widen(norm(h)))
    model = with_fixed_weights(keras.Model(tokens, h))
    ids = integers(4, 3, QUERIES)
    ids[2] = 0
    return results_and_gradients(lambda: model(ids), [], with_gradients(model))


CASES = {
    "op": op,
    "op_scaled_and_biased": partial(op, scale=0.7, bias=(1, HEADS, QUERIES, KEYS)),
    "op_with_an_empty_row": partial(op, mask=MASK[:, None]),
    "op_causal": partial(op, is_causal=True),
    "op_causal_and_padded_left": partial(op, is_causal=True, mask=np.arange(KEYS)[None] > 1),
    "op_grouped": partial(
        op, 2, bias=(BATCH, 1, QUERIES, KEYS), mask=mask_of(BATCH, HEADS, QUERIES, KEYS)
    ),
    "op_one_group": partial(op, 1, bias=(HEADS, QUERIES, KEYS), is_causal=True),
    "shared_block": shared_block,
    "two_attention_axes": partial(
        projected, partial(layers.MultiHeadAttention, 2, DEPTH, 2), [(BATCH, 3, 2, WIDTH)] * 2
    ),
}

# With a dropout rate Keras spells attention as einsum, softmax and einsum, even at inference.
for spelling, rate in {"op": 0.0, "einsum": 0.1}.items():
    for name, make in {
        "multi_head": partial(layers.MultiHeadAttention, 2, DEPTH, dropout=rate),
        "group_query": partial(layers.GroupQueryAttention, DEPTH, HEADS, 2, dropout=rate),
    }.items():
        CASES[f"{name}_{spelling}_masked"] = partial(projected, make, attention_mask=MASK)
        CASES[f"{name}_{spelling}_causal"] = partial(projected, make, use_causal_mask=True)

PADDING = {"mask": [mask_of(BATCH, QUERIES), mask_of(BATCH, KEYS)]}
CASES |= {
    "multi_head_scores": partial(
        projected,
        partial(layers.MultiHeadAttention, 2, DEPTH),
        attention_mask=MASK,
        use_causal_mask=True,
        return_attention_scores=True,
    ),
    "luong": partial(unprojected, partial(layers.Attention, use_scale=True), **PADDING),
    "luong_concat_causal": partial(
        unprojected, partial(layers.Attention, score_mode="concat"), use_causal_mask=True
    ),
    "additive": partial(
        unprojected, layers.AdditiveAttention, return_attention_scores=True, **PADDING
    ),
}
