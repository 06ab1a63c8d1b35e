"""A function that has been traced at a few sizes serves others without Python, or rightly not."""

import gc
import math
import weakref

import numpy as np
import pytest

import steppe
import steppe.numpy as xp

rng = np.random.default_rng(0)
FIRST = [(60, 150), (75, 131), (68, 170)]
LATER = [(61, 140), (64, 128), (77, 77), (70, 141), (40, 300), (63, 189), (149, 67), (72, 144)]


def graph(nodes, edges):
    return rng.standard_normal((nodes, 8)).astype("float32"), rng.integers(0, nodes, edges)


def traces_for_later_sizes(fn):
    """Checks the results against those of the plain function."""
    traced, count = steppe.function(fn), 0
    for sizes in FIRST + LATER:
        arguments = graph(*sizes)
        before = steppe.config.counters().traces
        found = traced(*arguments)
        count += (steppe.config.counters().traces - before) * (sizes in LATER)
        np.testing.assert_allclose(found, fn(*map(xp.asarray, arguments)), rtol=1e-4, atol=1e-5)
    return count


def running_total(x, ids):
    return steppe.scan(lambda total, row: (xp.tanh(total + row / x.shape[0]),) * 2, x[0], x)[1]


GENERAL = {
    "segments": lambda x, ids: xp.segment_sum(xp.take(x, ids, 0), ids, x.shape[0]),
    "a mean's gradient": lambda x, ids: steppe.grad(lambda y: xp.mean(xp.tanh(y[ids])))(x),
    "sums and products of sizes": lambda x, ids: xp.concatenate([x[1:], x[ids]]).reshape(-1),
    "pairs": lambda x, ids: steppe.nn.softmax(x @ x[ids].T / x.shape[0]),
    "positions": lambda x, ids: x * xp.arange(x.shape[0])[:, None] + x.size,
    "a stride along a fixed axis": lambda x, ids: steppe.nn.max_pool(x[..., None], 3, 2, "same"),
    "a sum of ones, compared": lambda x, ids: xp.where(xp.sum(xp.ones(x.shape[0])) == 64, x, -x),
    "a last position": lambda x, ids: x * (xp.arange(x.shape[0])[-1] % 16 == 15),
    "a size compared as a tensor": lambda x, ids: xp.where(xp.asarray(x.shape[0]) == 64, x, -x),
    "a loop over a size": running_total,
}


@pytest.mark.parametrize("name", GENERAL)
def test_new_sizes_need_no_trace(name):
    assert traces_for_later_sizes(GENERAL[name]) == 0


def square_from_64(x):
    return x.shape[0] * x.shape[0] - 128 * x.shape[0] + 64 * 64


def halvings(x, ids):
    count = xp.asarray(x.shape[0])
    return steppe.while_loop(lambda s: s[0] % 8 == 0, lambda s: (s[0] // 2, s[1] * 2), (count, x))[
        1
    ]


def rows_of_seven(x, ids):
    try:
        return x.reshape(7, -1)
    except ValueError:
        return x


SPECIAL = {
    "one value": lambda x, ids: x * (2 if x.shape[0] == 64 else 3),
    "a remainder": lambda x, ids: x * (2 if x.shape[0] % 7 == 0 else 3),
    "two sizes": lambda x, ids: x * (2 if x.shape[0] >= ids.shape[0] else 3),
    "a sum": lambda x, ids: x * (2 if x.shape[0] + ids.shape[0] - 211 else 3),
    "a derived shape": lambda x, ids: x * (2 if x[1:].shape == (63, 8) else 3),
    "len": lambda x, ids: x * (2 if len(x) == 64 else 3),
    "int": lambda x, ids: x * (2 if int(x.shape[0]) == 64 else 3),
    "size": lambda x, ids: x * (2 if x.size == 512 else 3),
    "a key": lambda x, ids: x * {64: 2}.get(x.shape[0], 3),
    "text": lambda x, ids: x * (2 if f"{x.shape[0]}" == "64" else 3),
    "a threshold on a float": lambda x, ids: x * (2 if np.log(x.shape[0]) > 4.5 else 3),
    "a half": lambda x, ids: x[: x.shape[0] // 2],
    "a stride": lambda x, ids: xp.max(steppe.nn.max_pool(x[None], 5, 3, "same"), 1),
    "a logarithm": lambda x, ids: x * float(np.log(x.shape[0])),
    "an array": lambda x, ids: x * np.linspace(0, 1, x.shape[0], dtype="float32")[:, None],
    "a range": lambda x, ids: sum(x[i] for i in range(0, x.shape[0], 32)),
    "a result": lambda x, ids: x.shape[0],
    "a tensor's value": lambda x, ids: x * (2 if xp.asarray(x.shape[0]).item() == 64 else 3),
    "NumPy": lambda x, ids: x * (2 if np.array(x.shape)[0] == 64 else 3),
    "an error at small sizes": lambda x, ids: x[39],
    "a median": lambda x, ids: xp.median(x, 0),
    "a roll": lambda x, ids: xp.roll(ids, x.shape[0]),
    "a diagonal": lambda x, ids: xp.diagonal(x @ x[ids].T),
    "a slice to another size": lambda x, ids: xp.sum(x[: ids.shape[0]], 0),
    "a slice from another size": lambda x, ids: xp.sum(x[ids.shape[0] :], 0),
    "a slice that is seldom clamped": lambda x, ids: xp.sum(x[: square_from_64(x) + 62], 0),
    "a range between sizes": lambda x, ids: xp.sum(xp.arange(ids.shape[0], x.shape[0])),
    "a range that is mostly empty": lambda x, ids: xp.sum(xp.arange(square_from_64(x), 5)),
    "a counted loop": halvings,
    "a count of rows": lambda x, ids: x * (2 if len(list(x)) == 64 else 3),
    "an error that is caught": rows_of_seven,
    "a type": lambda x, ids: x * (2 if type(x.shape[0]) is int and x.shape[0] == 64 else 3),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_code_that_tells_sizes_apart_gets_its_own_traces(name):
    assert traces_for_later_sizes(SPECIAL[name]) > 0


IS_64 = {
    "a quotient": lambda n: n / 2 == 32,
    "a product with a float": lambda n: 0.5 * n == 32,
    "a float": lambda n: float(n) == 64,
    "a root": lambda n: (n**0.5).is_integer(),
    "a comparison with a float": lambda n: 63.5 < n < 64.5,
    "a logarithm": lambda n: math.log2(n) == 6,
    "a divisor": lambda n: math.gcd(n, 256) == 64,
    "rounding": lambda n: round(n) == 64 or math.ceil(n) == 64,
    "a method": lambda n: n.bit_count() == 1,
    "an index": lambda n: ([False] * 64 + [True] + [False] * 300)[n],
    "a range": lambda n: 63 in range(n)[-1:],
    "a NumPy scalar": lambda n: np.int64(64) == n,
    "a NumPy product": lambda n: np.prod((n, 8)) == 512,
    "a broadcast shape": lambda n: xp.broadcast_shapes((n,), (1,)) == (64,),
}


@pytest.mark.parametrize("name", IS_64)
def test_no_way_to_a_length_goes_unnoticed(name):
    tells = IS_64[name]
    assert traces_for_later_sizes(lambda x, ids: x * (2 if tells(x.shape[0]) else 3)) > 0


def test_a_step_updates_its_variables_and_sees_what_it_reads_change():
    total, settings = steppe.Variable(np.zeros(8, "float32")), {"factor": 1}
    step = steppe.function(lambda x, ids: total.assign_add(xp.mean(x[ids], 0) * settings["factor"]))
    expected = np.zeros(8)
    for turn, sizes in enumerate(FIRST + LATER):
        settings["factor"] = 1 if turn < 7 else 5
        x, ids = graph(*sizes)
        step(x, ids)
        expected += x[ids].mean(0) * settings["factor"]
    np.testing.assert_allclose(total, expected, atol=1e-5)


def test_a_custom_gradient_has_the_sizes_of_its_call():
    @steppe.custom_gradient
    def scaled(x):
        return x, lambda g: g * x.shape[0]

    fn = steppe.function(scaled)
    for nodes, _ in FIRST + LATER:
        x = xp.ones(nodes)
        fn(x)
        np.testing.assert_array_equal(
            steppe.grad(lambda y: xp.sum(fn(y)))(x), np.full(nodes, nodes)
        )


def wide_step(x, w):
    return steppe.grad(lambda v: xp.mean(xp.square(xp.tanh(x @ v) @ v.T)))(w)


def test_a_shared_plan_keeps_its_blocks_and_repeats_its_bits():
    w = rng.standard_normal((64, 256)).astype("float32") / 8
    batches = [rng.standard_normal((n, 64)).astype("float32") for n in range(3000, 3400, 37)]
    first, second = (steppe.function(wide_step) for _ in range(2))
    for x in batches:
        found = np.asarray(first(x, w))
        assert f"row blocks: {len(x)} rows" in steppe.config.last_program()
        assert found.tobytes() == np.asarray(second(x, w)).tobytes()
        assert found.tobytes() == np.asarray(first(x, w)).tobytes()
        np.testing.assert_allclose(found, wide_step(xp.asarray(x), xp.asarray(w)), atol=1e-6)


def test_a_new_size_keeps_to_the_memory_limit():
    fn, limit = steppe.function(lambda x: xp.sort(x * 2, 0)), steppe.config.memory_limit
    for rows in range(1000, 1060, 10):
        fn(xp.ones((rows, 64)))
    steppe.config.memory_limit = 2 * 1150 * 64 * 4
    try:
        with pytest.raises(MemoryError, match="memory_limit"):
            fn(xp.ones((1200, 64)))
    finally:
        steppe.config.memory_limit = limit


def test_sizes_keep_no_model_alive():
    class Model:
        def __init__(self):
            self.weight = steppe.Variable(np.ones(8, "float32"))

    fn, model = steppe.function(lambda owner, x: x * owner.weight), Model()
    for sizes in FIRST + LATER:
        fn(model, graph(*sizes)[0])
    weight = weakref.ref(model.weight)
    del model
    gc.collect()
    assert weight() is None
