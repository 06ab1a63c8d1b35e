"""TensorFlow's answers where NumPy's or the engine's differ. tests/interop compares many more."""

import numpy as np
import pytest

import steppe.tf as tf
from tf_expressions import outcome

nan, inf = np.nan, np.inf

VALUES = [
    ("C([np.int64(1), 2])", "int32", [1, 2]),
    ("C([np.float64(1), 2.])", "float64", [1, 2]),
    ("tf.cast([nan, 3e9], tf.int32)", "int32", [-(2**31)] * 2),
    ("tf.range(0., .3, .1)", "float32", [0, 0.1, 0.2]),
    ("tf.size(tf.range(-2., 2., .01))", "int32", 400),
    ("tf.math.count_nonzero(tf.sequence_mask(C([1, 3], tf.uint8), 300))", "int64", 4),
    ("I[[1, 0]]", "int32", 4),
    ("V(M)[[1, 2]]", "float32", 6),
    ("M == C([1., 2.])", "bool", False),
    ("M[0] // .1", "float32", [10, 20, 30]),
    ("C([1_700_000_001]) - 1.7e9", "float32", [1]),
    ("tf.concat(np.ones((1, 1)), 0)", "float64", [[1]]),
    ("tf.reduce_prod(M.shape[2:])", "int32", 1),
    ("tf.reduce_mean(C([2**62 + 1, 3])) - 2**61", "int64", 2),
    ("tf.reduce_max(tf.zeros([0]))", "float32", -inf),
    ("tf.reduce_min(tf.zeros([0], tf.int8))", "int8", 127),
    ("tf.math.ndtri([1e-10, 1e-6])", "float32", [-6.3613409, -4.7534243]),
    ("tf.argmax([1., nan, 3.])", "int64", 2),
    ("tf.argmin([1., nan, 0.])", "int64", 2),
    ("tf.clip_by_value(M[1], 4., 2.)", "float32", [4, 4, 4]),
    ("tf.clip_by_norm([nan, 1.], 1.)", "float32", [nan, nan]),
    ("tf.clip_by_global_norm([M[0]], inf)[0][0]", "float32", [1, 2, 3]),
    ("tf.math.in_top_k([-1, 2], M, 1)", "bool", [False, True]),
    ("tf.nn.embedding_lookup([M, M + 10], [1, 2])[:, 0]", "float32", [4, 11]),
    ("tf.linalg.diag([1], k=1)", "int32", [[0, 1], [0, 0]]),
    ("tf.linalg.pinv(tf.linalg.diag([1., 1e-6]))[1]", "float32", [0, 0]),
    ("tf.image.resize(M[..., None], (1, 2), 'area')[0, :, 0]", "float32", [17 / 6, 25 / 6]),
    ("tf.random.categorical([[nan, 0.]], 2)", "int64", [[1, 1]]),
    ("G(tf.nn.selu, [0.])[0]", "float32", [1.0507010]),
    ("G(lambda x: tf.maximum(x, 0.), [0., 1.])[0]", "float32", [1, 1]),
    ("G(lambda x: tf.minimum(0., x), [0., -1.])[0]", "float32", [0, 1]),
    ("G(tf.pow, [-2.], [2.])[1]", "float32", [0]),
    ("G(tf.math.multiply_no_nan, [3.], [0.])[1]", "float32", [3]),
    ("G(lambda x: G(tf.nn.relu, x)[0], [2.])[0]", "float32", [0]),
    (
        "G(lambda x: tf.nn.softmax_cross_entropy_with_logits([1., 1.], x), [0., 0.])[0]",
        "float32",
        [-0.5, -0.5],
    ),
    ("v = V(2.) ;; with tf.GradientTape() as t: pass ;; t.gradient(v, v)", "float32", 1),
    ("V([1., 2.]).scatter_nd_update([[0]], [5.]).value()", "float32", [5, 2]),
    ("tf.vectorized_map(lambda x: x[0] + x[1], (M, M[:1]))[:, 0]", "float32", [2, 5]),
    ("D.range(5).reduce(np.int64(0), lambda a, x: a + x)", "int64", 10),
    ("K.argmax(M)", "int64", [2, 2]),
    ("K.batch_dot(M, M)", "float32", [[14], [77]]),
    ("tf.losses.categorical_crossentropy([0., 1.], tf.nn.softmax([100., 0.]))", "float32", 16.1181),
    ("KL.Dense(1, kernel_initializer='ones')(np.ones((1, 2))) * np.ones(1)", "float32", [[2]]),
]


@pytest.mark.parametrize(("program", "dtype", "expected"), VALUES)
def test_values(program, dtype, expected):
    result = outcome(tf, program)
    assert (result.get("dtype"), result.get("shape")) == (dtype, [*np.shape(expected)]), result
    np.testing.assert_allclose(result["all"], np.ravel(expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("G(tf.round, [1.2]) + G(lambda x: x // 2., [3.])", [None, None]),
        ("V(1., name='w').name", "w:0"),
        ("M.dtype.is_floating and M.shape.dims[0].value", 2),
        ("class MyMod(tf.Module): pass ;; MyMod().name", "my_mod"),
        ("m = tf.Module(); m.a = {'y': V(2), 'x': V(3)} ;; [int(v) for v in m.variables]", [3, 2]),
        ("n = [] ;; tf.map_fn(lambda x: (n.append(1), x)[1], M) ;; len(n)", 2),
        ("len(D.from_tensors(M).unbatch())", 2),
    ],
)
def test_python_values(program, expected):
    assert outcome(tf, program) == expected


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("(M > 2) * 1.0", "tf.cast"),
        ("I * np.array([.5, .5, .5])", "tf.cast"),
        ("C(300, tf.uint8)", "outside the range of uint8"),
        ("tf.reduce_sum(M > 2)", "not booleans"),
        ("tf.range(1, 0)", "do not lead"),
        ("I // 0", "division by zero"),
        ("I ** -1", "negative power"),
        ("tf.linalg.inv(tf.ones([2, 2]))", "not invertible"),
        ("tf.pad(I, [[1, 0], [0, 0]], constant_values=.5)", "cannot be padded"),
        ("V(1).assign(C(2**40))", "does not fit int32"),
        ("tf.numpy_function(lambda x: x / 2, [I], tf.int32)", "Expected int32"),
        ("L(D.from_generator(lambda: [1.7], tf.int32))", "cannot hold"),
        ("tf.nn.sparse_softmax_cross_entropy_with_logits([1.5, 0], M)", "must be integers"),
    ],
)
def test_errors(program, message):
    assert message in outcome(tf, program)["error"]
