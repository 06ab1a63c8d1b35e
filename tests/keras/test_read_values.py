"""A step that reads a count or a truth value is replayed, with the results of running it."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import steppe
import steppe.numpy as xp

pytestmark = pytest.mark.filterwarnings("ignore::steppe.UntracedWarning")
rng = np.random.default_rng(0)
ROWS = 40
X = rng.standard_normal((ROWS, 3), "float32")
LABELS = rng.integers(0, 3, ROWS)


def mask_of(count):
    return rng.permutation(ROWS) < count


def work():
    counters = steppe.config.counters()
    return counters.traces, counters.programs_compiled


def with_gradient(formula):
    def step(x, w, m):
        with steppe.GradientTape() as tape:
            tape.watch([x, w])
            y = formula(x, w, m)
        return y, tape.gradient(y, [x, w], unconnected_gradients="zero")

    return step


PADDED = {
    "sum": lambda x, w, m: xp.sum((x @ w)[m]),
    "mean": lambda x, w, m: xp.mean(xp.tanh(x[m] @ w + w[0]), 0),
    "variance": lambda x, w, m: xp.var(x[m] * w[1], ddof=1) + xp.std(x[m]),
    "extremes": lambda x, w, m: xp.max(x[m] - 9) + xp.min(x[m] + 9, 0) + xp.prod(xp.tanh(x[m]) + 1),
    "elements": lambda x, w, m: xp.mean(x[:, 1:][xp.broadcast_to(m[:, None], (ROWS, 2))]),
    "columns": lambda x, w, m: xp.sum(w @ x.T[:, m], 1),
    "both sides": lambda x, w, m: xp.mean(x[m]) * xp.mean((x @ w)[~m]),
    "one mask twice": lambda x, w, m: xp.mean(x[m > 0] * (x @ w)[m > 0]),
    "undefined elsewhere": lambda x, w, m: xp.sum(xp.log(xp.where(m[:, None], x**2, -1)[m]) @ w),
    "its length": lambda x, w, m: xp.sum(y := x[m]) / (y.shape[0] + 0.5) * (y.size > 5),
    "positions": lambda x, w, m: xp.sum(
        xp.take(x, xp.nonzero(m)[0], 0) * xp.nonzero(m)[0][:, None]
    ),
    "a Keras loss": lambda x, w, m: keras.losses.SparseCategoricalCrossentropy(True)(
        xp.asarray(LABELS)[m], x[m] @ w
    ),
    "a loss in rows": lambda x, w, m: keras.losses.Huber()(x[m], (x @ w)[m]),
}
EXACT = {
    "the selection": lambda x, w, m: x[m] @ w,
    "its last row": lambda x, w, m: xp.sum(x[m][-1:]),
    "running sums": lambda x, w, m: xp.sum(xp.cumsum(x[m], 0)),
    "pairs": lambda x, w, m: xp.sum(x[m] @ x[m].T),
    "an int": lambda x, w, m: xp.sum(x[m]) / np.sqrt(len(x[m]) + 1),
    "a shorter length": lambda x, w, m: xp.sum(x[m]) * (x[m][1:].shape[0] % 2),
    "its length's type": lambda x, w, m: xp.sum(x[m]) * (type(x[m].shape[0]) is int),
    "a branch": lambda x, w, m: xp.sum(x @ w) if xp.sum(m) % 2 else xp.sum(x),
    "distinct values": lambda x, w, m: xp.sum(x) * xp.unique(xp.cumsum(m)).shape[0],
}


def assert_as_untraced(traced, step, count):
    arguments = [xp.asarray(x) for x in (X, X[:3], mask_of(count))]
    for found, wanted in zip(
        *(keras.tree.flatten(f(*arguments)) for f in (traced, step)), strict=True
    ):
        np.testing.assert_allclose(np.array(found), np.array(wanted), rtol=2e-4, atol=1e-5)


@pytest.mark.parametrize("name", PADDED)
def test_near_counts_share_a_program(name):
    traced = steppe.function(step := with_gradient(PADDED[name]))
    for count in (6, 6):
        assert_as_untraced(traced, step, count)
    before = work()
    traced(X, X[:3], mask_of(5))
    assert work() == before
    for count in (2, 16, 30, 30, 30):
        assert_as_untraced(traced, step, count)


@pytest.mark.parametrize("name", EXACT)
def test_other_uses_get_a_trace_for_each_value(name):
    traced = steppe.function(step := with_gradient(EXACT[name]))
    for count in (7, 7, 8, 0, 1, 7, 8):
        assert_as_untraced(traced, step, count)
    before = work()
    traced(X, X[:3], mask_of(7))
    assert work() == before


@pytest.mark.parametrize(
    "formula",
    [
        lambda y: xp.sum(ops.softmax(y, 0) * y) + ops.logsumexp(y),
        lambda y: xp.sort(y, 0)[0] * xp.argmax(y, 0) + ops.median(y),
        lambda y: y.T @ y * xp.max(xp.astype(y * 9, "int32") - 99) * xp.all(y > -9),
        lambda y: xp.sum(keras.random.dropout(y.T, 0.5, seed=1)),
    ],
)
def test_rows_that_are_not_selected_may_be_nan(formula):
    step = with_gradient(lambda x, w, m: formula(xp.where(m[:, None], x, np.nan)[m]))
    traced = steppe.function(step)
    for count in (6, 6, 6, 13, 2, ROWS):
        assert_as_untraced(traced, step, count)


def test_a_branch_on_a_padded_length():
    step = with_gradient(lambda x, w, m: xp.sum(x[m]) if x[m].shape[0] > 8 else xp.mean(x[m]))
    traced = steppe.function(step)
    for count in (5, 5, 12, 12, 12, 8, 9, 0, 1):
        assert_as_untraced(traced, step, count) if count else traced(X, X[:3], mask_of(0))


def test_a_layer_with_a_mask_under_a_tape():
    class Pool(layers.Layer):
        def call(self, x, m):
            return ops.mean(ops.log(x[m]), 0)

    pool = Pool()
    for count in (5, 6, 7, 8, 9, 10):
        m = mask_of(count)
        with steppe.GradientTape() as tape:
            tape.watch(x := xp.asarray(np.where(m[:, None], 2.0, -1.0), "float32"))
            y = pool(x, m)
        np.testing.assert_allclose(y, np.log([2]), rtol=1e-6)
        np.testing.assert_allclose(tape.gradient(y, x)[:, 0], m / 2 / count, rtol=1e-6)


def test_fit_with_a_mask_that_training_moves():
    def fit(pick):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((3,)), layers.Dense(30)])
        model.compile(keras.optimizers.SGD(0.1), lambda t, p: pick((p - 1) ** 2, p > 0))
        before = steppe.config.counters().programs_compiled
        model.fit(X, X, ROWS, 40, verbose=0)
        return model.get_weights()[0], steppe.config.counters().programs_compiled - before

    wanted, _ = fit(lambda x, m: ops.sum(ops.where(m, x, 0)) / ops.sum(m))
    found, compiled = fit(lambda x, m: ops.mean(x[m]))
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert compiled < 20


def test_pythons_print_in_such_a_step_shows_every_time(capsys):
    step = steppe.function(lambda x: print(int(xp.sum(x))))
    for _ in range(6):
        step(np.ones(2, "int32"))
    assert capsys.readouterr().out == "2\n" * 6
