"""A failed check or a bad index keeps a step from writing."""

import numpy as np
import pytest

import steppe
import steppe.tf as tf

debugging = tf.debugging
Invalid = tf.errors.InvalidArgumentError
WRAPS = pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["plain", "traced"])

# Each passes 1 and fails -1.
CHECKS = {
    "check_numerics": lambda x: debugging.check_numerics(tf.sqrt(x), "mine"),
    "assert_all_finite": lambda x: debugging.assert_all_finite(tf.sqrt(x), "mine"),
    "Assert": lambda x: debugging.Assert(x > 0, ["mine", x]),
    "assert_equal": lambda x: debugging.assert_equal(x, 1.0, "mine"),
    "assert_none_equal": lambda x: debugging.assert_none_equal(x, -1.0, message="mine"),
    "assert_near": lambda x: debugging.assert_near(x, 1.0000001, message="mine"),
    "assert_greater": lambda x: debugging.assert_greater(x, -1.0, "mine"),
    "assert_greater_equal": lambda x: debugging.assert_greater_equal(x, 1.0, "mine"),
    "assert_less": lambda x: debugging.assert_less(-1.0, x, "mine"),
    "assert_less_equal": lambda x: debugging.assert_less_equal(1.0, x, "mine"),
    "assert_positive": lambda x: debugging.assert_positive(x + 1, "mine"),
    "assert_negative": lambda x: debugging.assert_negative(-x - 1, "mine"),
    "assert_non_negative": lambda x: debugging.assert_non_negative(x - 1, "mine"),
    "assert_non_positive": lambda x: debugging.assert_non_positive(1 - x, "mine"),
}
PLACES = {
    "cond": lambda check, x: tf.cond(x != 0, lambda: [check(x), x][1], lambda: x),
    "while_loop": lambda check, x: tf.while_loop(
        lambda y: tf.abs(y) < 5, lambda y: [[check(x), y * 2][1]], [x]
    ),
    "map_fn": lambda check, x: tf.map_fn(lambda y: [check(y), y][1], tf.stack([1.0, x])),
    "scan": lambda check, x: tf.scan(lambda a, y: [check(y), a][1], tf.stack([1.0, x])),
    "vectorized_map": lambda check, x: tf.vectorized_map(lambda y: [check(y), y][1], x[None]),
    "function": lambda check, x: tf.function(check)(x),
    "recompute_grad": lambda check, x: tf.recompute_grad(lambda y: [check(y), y][1])(x),
}


def assert_guards(check, wrap, text="mine"):
    """The write does not depend on the check's result, which nothing uses."""
    w = tf.Variable(0.0)

    @wrap
    def step(x):
        check(x)
        w.assign_add(1.0)

    step(tf.constant(1.0))
    with pytest.raises(Invalid, match=text):
        step(tf.constant(-1.0))
    assert w.numpy() == 1
    step(tf.constant(1.0))
    assert w.numpy() == 2


@WRAPS
@pytest.mark.parametrize("name", CHECKS)
def test_each_check(name, wrap):
    assert_guards(CHECKS[name], wrap)


@WRAPS
@pytest.mark.parametrize("place", PLACES)
def test_each_place(place, wrap):
    assert_guards(lambda x: PLACES[place](CHECKS["assert_positive"], x), wrap)


def test_a_check_that_is_not_reached_does_not_fail():
    def fail(x):
        debugging.Assert(False, ["reached"])
        debugging.assert_positive(x)
        return x

    branch = tf.function(lambda x: tf.cond(x > 0, lambda: fail(x), lambda: x))
    loop = tf.function(lambda x: tf.while_loop(lambda y: y > 0, lambda y: [y - fail(x)], [x])[0])
    for fn in (branch, loop):
        assert fn(tf.constant(-1.0)).numpy() == -1
        with pytest.raises(Invalid, match="reached"):
            fn(tf.constant(1.0))


@WRAPS
def test_check_numerics_checks_the_gradient(wrap):
    w, optimizer = tf.Variable(0.0), tf.optimizers.SGD()
    step = wrap(lambda: optimizer.minimize(lambda: tf.sqrt(debugging.check_numerics(w, "w")), [w]))
    with pytest.raises(Invalid, match="w: the gradient"):
        step()
    assert (w.numpy(), optimizer.iterations.numpy()) == (0, 0)


def test_fit_stays_traced_and_stops_before_the_bad_batch():
    checked = tf.keras.layers.Lambda(lambda x: debugging.check_numerics(x, "input"))
    dense = tf.keras.layers.Dense(1, kernel_initializer="ones", use_bias=False)
    model = tf.keras.Sequential([tf.keras.Input((1,)), checked, dense])
    model.compile(tf.optimizers.SGD(0.25), "mse")
    with pytest.raises(Invalid, match="check_numerics: input"):
        model.fit(np.array([[1], [np.nan], [1]]), np.zeros(3), 1, shuffle=False, verbose=0)
    assert dense.kernel.numpy().item() == 0.5


def test_an_eager_gather_raises_though_nothing_reads_it():
    with pytest.raises(Invalid, match="gather: index -1"):
        tf.gather([1, 2], tf.constant([0]) - 1)


def test_an_export_keeps_check_numerics(tmp_path):
    steppe.export(lambda x: debugging.check_numerics(x, "x") + 1, tmp_path / "f", np.ones(2))
    loaded = steppe.load(tmp_path / "f")
    assert np.array(loaded(np.ones(2))).tolist() == [2, 2]
    with pytest.raises(Invalid, match="check_numerics: x"):
        loaded(np.array([1, np.inf]))


def positive(x):
    debugging.assert_positive(x, "x")
    return x


@pytest.mark.parametrize("rows", [1, 3, 8])
def test_an_export_keeps_assertions_on_any_batch(rows, tmp_path):
    def fn(x):
        positive(x)
        debugging.assert_less(x[:, 0], 9.0, "first")
        return x + 1, tf.reduce_sum(x, 1)

    steppe.export(fn, tmp_path / "f", steppe.TensorSpec((None, 2)))
    loaded, x = steppe.load(tmp_path / "f"), np.ones((rows, 2))
    for bad, message in ((-1, "assert_positive: x"), (10, "assert_less: first")):
        assert np.array(loaded(x)[1]).tolist() == [2] * rows
        with pytest.raises(Invalid, match=message):
            np.array(loaded(np.vstack([x[1:], [bad, 1]]))[1])


@pytest.mark.parametrize(
    "check",
    [
        tf.function(positive),
        lambda x: positive(tf.reduce_sum(x)),
        lambda x: tf.cond(x[0] < 5, lambda: positive(x), lambda: x),
        lambda x: tf.map_fn(positive, x),
    ],
    ids=["function", "scalar", "branch", "loop"],
)
def test_an_export_keeps_inner_assertions(check, tmp_path):
    x = np.ones(2, "float32")
    check(tf.constant(x))
    loaded = steppe.export(lambda x: (check(x), 2 * x)[1], tmp_path / "f", x)
    with pytest.raises(Invalid, match="assert_positive: x"):
        np.array(loaded(-x))
    assert np.array(loaded(x)).tolist() == [2, 2]


def test_a_data_set_gives_the_elements_before_a_bad_one():
    seen = []
    with pytest.raises(Invalid, match="index 40"):
        for x in tf.data.Dataset.range(100).map(lambda i: tf.gather(tf.range(40), i)):
            seen.append(int(x))
    assert seen == list(range(40))


TABLE = np.float32([[1, 2], [3, 4]])
INDEXING = {
    "gather": lambda i: tf.gather(TABLE, i),
    "gather along an axis": lambda i: tf.gather(TABLE, [i], axis=1),
    "gather in a batch": lambda i: tf.gather(TABLE, [0, i], batch_dims=1),
    "gather_nd": lambda i: tf.gather_nd(TABLE, [[1, i]]),
    "embedding_lookup": lambda i: tf.nn.embedding_lookup(TABLE, [i]),
    "scatter_nd": lambda i: tf.scatter_nd([[1, i]], [1.0], [2, 2]),
    "tensor_scatter_nd_update": lambda i: tf.tensor_scatter_nd_update(TABLE, [[1, i]], [1.0]),
    "tensor_scatter_nd_add": lambda i: tf.tensor_scatter_nd_add(TABLE, [[i, 0]], [1.0]),
    "confusion_matrix": lambda i: tf.math.confusion_matrix([1], [i], 2, dtype=tf.float32),
    "slice": lambda i: tf.slice(TABLE, [0, i], [1, 1]),
    "sparse_categorical": lambda i: tf.nn.sparse_softmax_cross_entropy_with_logits([0, i], TABLE),
}


@WRAPS
@pytest.mark.parametrize("name", INDEXING)
def test_a_negative_index_is_refused(name, wrap):
    w = tf.Variable(0.0)
    step = wrap(lambda i: w.assign(tf.reduce_sum(INDEXING[name](i))))
    for index in (tf.constant(-1), -1):
        with pytest.raises(Invalid, match=f"{name.split()[0]}.*(-1|negative)"):
            step(index)
    assert w.numpy() == 0
    step(tf.constant(1))
    assert w.numpy() > 0
