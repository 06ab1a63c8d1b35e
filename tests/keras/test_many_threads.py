"""What plans for many threads cost beside those for two. They are compiled, and never run."""

from functools import cache

import keras
import numpy as np
import pytest
from keras import layers

from bench.cores.cases import Case, cases_named, plan_for
from bench.cores.machines import avx2

# These need under 1 MiB a thread, which a plan may always take.
TINY = ["convnet", "mlp"]
OTHERS = [
    "lstm,steps=60",
    "lstm,batch=32,steps=100",
    "lstm,batch=32,steps=50,units=512",
    "forecast,rows=600",
    "small",
    "albert,depth=2",
    "transformer",
]


def transformer():
    tokens = keras.Input((128,), dtype="int32")
    h = layers.Embedding(8000, 128)(tokens)
    for _ in range(2):
        h = layers.LayerNormalization()(h + layers.MultiHeadAttention(4, 32)(h, h))
        h = layers.LayerNormalization()(h + layers.Dense(128)(layers.Dense(512, "relu")(h)))
    model = keras.Model(tokens, layers.Dense(1)(layers.GlobalAveragePooling1D()(h)))
    model.compile("adam", "mse")
    x, y = np.zeros((32, 128), "int32"), np.zeros((32, 1), "float32")
    return Case("transformer", "train", x.nbytes, lambda: model.train_on_batch(x, y), float)


@cache
def plans_of(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RANDOM_IMAGES", "1")
        case = transformer() if name == "transformer" else next(cases_named([name]))
    return {threads: plan_for(case, threads, avx2(threads)) for threads in (2, 16, 64)}


def outcome_of(name, threads):
    return plans_of(name)[threads].simulated(avx2(threads))


@pytest.mark.parametrize("name", OTHERS)
def test_sixteen_threads_need_at_most_twice_the_workspace_of_two(name):
    plans = plans_of(name)
    assert plans[16].workspace_bytes <= 2 * plans[2].workspace_bytes


@pytest.mark.parametrize("name", TINY)
def test_a_tiny_model_takes_at_most_a_mebibyte_for_each_thread(name):
    assert plans_of(name)[16].workspace_bytes <= 16 << 20


@pytest.mark.parametrize("name", TINY + OTHERS)
def test_all_threads_meet_no_more_often_than_two(name):
    most = outcome_of(name, 2).barriers
    assert 0 < outcome_of(name, 16).barriers <= most
    assert 0 < outcome_of(name, 64).barriers <= most


@pytest.mark.parametrize("name", [*TINY, "lstm,steps=60", "forecast,rows=600"])
def test_with_rows_enough_no_team_is_needed(name):
    assert outcome_of(name, 16).team_barriers == 0


def test_large_weights_are_shared_by_teams():
    dump = plans_of("lstm,batch=32,steps=50,units=512")[64].dump
    assert " teams of " in dump
    assert " as 1x" in dump
