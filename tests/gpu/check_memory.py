"""Attention stores no scores, and another product that is too large to store runs in blocks."""

import keras
import numpy as np
import pytest
from counting import Machine, counted, planned_for
from keras import layers
from on_gpu import assert_near, counting
from twin_counts import MACHINE

import steppe

VOCABULARY = 301


def language_model(length, heads=2, width=8, vocabulary=VOCABULARY, dropout=0.0):
    keras.utils.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
    with steppe.device("cpu"):
        words = keras.Input((length,), dtype="int32")
        x = layers.Embedding(vocabulary, heads * width)(words)
        x += layers.MultiHeadAttention(heads, width, dropout=dropout)(x, x, use_causal_mask=True)
        model = keras.Model(words, layers.Dense(vocabulary)(x))
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


@pytest.mark.parametrize(
    ("batch", "length", "dropout"), [(4, 40, 0.0), (1, 141, 0.2)], ids=["examples", "odd queries"]
)
def test_blocks_give_the_cpu_s_step(batch, length, dropout):
    x, y = np.random.default_rng(0).integers(VOCABULARY, size=(2, batch, length), dtype="int32")

    def step():
        model = language_model(length, dropout=dropout)
        before = model.get_weights()
        loss = model.train_on_batch(x, y)
        program = steppe.config.last_program()
        moves = [(a - b).ravel() for a, b in zip(model.get_weights(), before, strict=True)]
        return loss, np.concatenate(moves), program

    with planned_for(Machine(1, cache_bytes=64), skips_runs=False), counting() as counts:
        *found, program = step()
    with steppe.device("cpu"):
        *expected, _ = step()
    assert "row blocks" in program and program.count("sweep ") == 3, program
    assert counts.host_ops == 0
    assert_near(found, expected)


@pytest.mark.parametrize(("batch", "length"), [(64, 1024), (8, 8192), (1, 65536)])
def test_equally_many_words_take_equal_memory_at_any_length(batch, length):
    """Their scores would take from 3 to 206 GB, and their logits 8 GB."""
    words = np.zeros((batch, length), "int32")
    with planned_for(MACHINE):
        model = language_model(length, heads=12, width=16, vocabulary=30_000)
        assert model.make_train_function().peak_bytes((words, words)) < 1.5e9


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_a_step_of_causal_attention_moves_under_4_gb(dropout, policy):
    """Its scores alone would take 1.6 GB."""
    x = np.zeros((8, 2048, 768), "float32")
    with planned_for(MACHINE):
        keras.config.set_dtype_policy(policy)
        given = keras.Input(x.shape[1:])
        attend = layers.MultiHeadAttention(12, 64, dropout=dropout)
        model = keras.Model(given, attend(given, given, use_causal_mask=True))
        model.compile("adam", "mse")
        model.train_on_batch(x, x)
        counts = counted(lambda: model.train_on_batch(x, x))
    assert 1e8 < counts["bytes"] < 4e9
    assert counts["peak_bytes"] < 1e9
