"""Calls of every op of steppe.tf, which TensorFlow must answer in the same way.

Each is evaluated as `tf.<text>`. The float inputs are tensors, and are differentiated.
"""

import numpy as np


def inputs(dtype):
    rng = np.random.default_rng(0)
    shapes = {"x": (3, 4), "y": (3, 4), "v": (4,), "t": (2, 3, 4), "w": (4, 2), "m": (2, 3, 3)}
    shapes |= {"image": (2, 6, 7, 3), "kernel": (3, 2, 3, 3), "s": ()}
    floats = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    floats["p"] = rng.uniform(0.1, 0.9, (3, 4))
    floats["spd"] = floats["m"] @ floats["m"].transpose(0, 2, 1) + np.eye(3)
    return {name: np.asarray(value, dtype) for name, value in floats.items()} | {
        "i": np.int32([[3, -7, 0, 5], [-2, 9, 4, 4], [1, -1, 8, -6]]),
        "ids": np.int32([2, 0, 1]),
        "pairs": np.int64([[0, 2], [1, 1]]),
        "u8": np.uint8([200, 100, 7]),
        "b": floats["x"] > 0,
        "c": floats["y"] > 0,
    }


def _each(names, *calls):
    return [f"{name}({call})" for name in names.split() for call in calls]


_TOP = """
constant(1.5) | constant([[1, 2], [3, 4]]) | constant([1, 2.5]) | constant(True) | constant(2**40)
constant(np.ones(2)) | constant([np.float64(1)]) | constant(3, x.dtype, [2, 2]) | constant([])
constant([1, 2, 3, 4], shape=(2, 2)) | constant(np.ones(2), tf.float32) | constant(0.1, tf.float64)
convert_to_tensor([s, 1.0]) | convert_to_tensor([v, v * 2])
convert_to_tensor(1, dtype_hint=x.dtype) | convert_to_tensor(1.5, dtype_hint=tf.int32)
convert_to_tensor([[s, 0], [1, s]]) | cast(x * 3, tf.int32) | cast(i, x.dtype) | cast(i, tf.bool)
cast(b, "float32") | cast(2.7, tf.int64) | cast(x, tf.float64) | identity(x) | stop_gradient(x)
ensure_shape(x, [None, 4]) | zeros([2, 3]) | zeros(3, tf.int32) | zeros(tf.shape(x), x.dtype)
ones((tf.shape(x)[0], 2)) | ones([]) | zeros_like(x) | zeros_like([1.0]) | ones_like(i)
ones_like(x, tf.bool) | fill([2, 3], s) | fill([2], 7) | eye(3) | eye(2, 3, [2], x.dtype) | range(5)
range(2, 11, 3) | range(0, 1, 0.25) | range(5, 0, -2) | range(3, dtype=x.dtype)
range(tf.shape(x)[1]) | range(tf.cast(3, tf.int64)) | linspace(0.0, 1.0, 5) | linspace(s, 2, 4)
linspace(v, v * 2, 3, axis=1) | linspace(0, 10, 3) | meshgrid(v, x[:, 0])
meshgrid(ids, ids[:2], indexing="ij") | one_hot(ids, 3) | one_hot([0, -1, 5], 3, dtype=x.dtype)
one_hot(pairs, 3, 5, -1, 0) | one_hot(ids, 3, on_value=0.9, off_value=0.05) | sequence_mask(ids)
sequence_mask(pairs, 4, x.dtype) | shape(t) | shape(t, tf.int64) | shape(s) | shape(t)[1:]
shape(t)[-1] * 2 | size(t) | rank(t) | reshape(t, [-1, 6]) | reshape(t, (tf.shape(t)[0], -1))
reshape(x[:1, :1], []) | reshape(t, tf.concat([tf.shape(t)[:1], [-1]], 0)) | transpose(t)
transpose(t, perm=[0, 2, 1]) | expand_dims(x, -1) | squeeze(t[:1, :1]) | squeeze(t[:1, :1], [1])
broadcast_to(v, [2, 4]) | concat([x, y], 1) | concat([v, [1, 2]], -1) | stack([x, y], axis=-1)
stack([1, 2.0]) | unstack(t, axis=1) | split(x, 2, 1) | split(x, [1, -1, 2], axis=-1)
tile(x, [2, 1]) | repeat(x, 2) | repeat(x, [1, 0, 2], axis=0)
pad(x, [[1, 0], [2, 1]], constant_values=3) | pad(x, [[1, 1], [2, 0]], "REFLECT")
pad(i, [[1, 1], [2, 0]], "symmetric") | reverse(t, [0, -1]) | roll(x, 1, 1)
roll(x, [1, -2], [0, 1]) | slice(t, [0, 1, 1], [1, -1, 2]) | slice(v, ids[2:], [2]) | gather(x, ids)
gather(x, 1, axis=1) | gather(t, pairs, axis=-1) | gather(x, ids, batch_dims=1)
gather(t, pairs, batch_dims=1) | gather(t, pairs, axis=2, batch_dims=1) | gather([5, 6, 7], [2])
gather_nd(t, pairs) | gather_nd(t, pairs, batch_dims=1) | gather_nd(x, [[2, 1]])
scatter_nd([[1], [0], [1]], x, [2, 4]) | tensor_scatter_nd_update(x, pairs, v[:2])
tensor_scatter_nd_add(x, [[0], [0]], y[:2]) | boolean_mask(x, b) | boolean_mask(t, b[0], axis=2)
where(b) | where(b, x, y) | where(b, 1.0, 0.0) | where(b[0], x, 0) | where(b, 1, i) | sort(x)
sort(i, 0, "DESCENDING") | argsort(x, 0) | argsort(i, direction="DESCENDING", stable=True)
clip_by_value(x, -0.5, 0.5) | clip_by_value(i, 0, 4) | clip_by_value(x, x, 9) | clip_by_norm(x, 1.0)
clip_by_norm(x, 1.5, axes=[1]) | clip_by_norm(v * 0, 1.0) | clip_by_global_norm([x, None, v], 1.0)
clip_by_global_norm([x], 100.0) | clip_by_global_norm([x, v], 1.0, use_norm=s * s + 2)
cond(s > 0, lambda: x * 2, lambda: y) | cond(s < 0, lambda: (x, v), lambda: (x[:1], v))
while_loop(lambda n, a: n < 3, lambda n, a: (n + 1, a * x), (0, y))
while_loop(lambda a: tf.reduce_sum(a) < 50, lambda a: [a * 2], [p], maximum_iterations=3)
while_loop(lambda a: tf.reduce_sum(a) < 50, lambda a: [a * 2], [p])
scan(lambda a, e: a * 0.5 + e, x) | scan(lambda a, e: a * e, x, v, reverse=True)
scan(lambda a, e: a - e, x, reverse=True) | map_fn(lambda e: e * v, x) | vectorized_map(tf.sin, x)
map_fn(lambda e: e[0] * e[1], (x, y), fn_output_signature=x.dtype)
py_function(lambda a: a * 2, [x], x.dtype)
numpy_function(lambda a: (a + 1, a > 0), [i], [tf.int32, tf.bool])
debugging.check_numerics(x, "x") | debugging.assert_equal(i, i) | image.resize(image, [4, 9])
image.resize(image[0], (3, 3), "nearest") | image.flip_left_right(image)
image.flip_up_down(image) | image.random_crop(x, [3, 4]) | debugging.assert_all_finite(x, "x")
image.transpose(image) | image.rot90(image, 3) | image.central_crop(image, 0.5)
image.crop_to_bounding_box(image, 1, 2, 3, 4) | image.pad_to_bounding_box(image, 1, 0, 8, 9)
image.resize_with_crop_or_pad(image, 9, 4) | image.resize_with_pad(image, 4, 9, "nearest")
image.stateless_random_crop(x, [3, 4], [1, 2])
image.stateless_random_flip_left_right(image[:, :, :1], [1, 2])
image.stateless_random_flip_up_down(image[:, :1], [1, 2])
debugging.Assert(tf.reduce_all(p > 0), [p]) | debugging.assert_none_equal(i, 2)
debugging.assert_near(x, x)
debugging.assert_less(x, x + p)
debugging.assert_less_equal(x, x) | debugging.assert_greater(i, -8)
debugging.assert_greater_equal(i, -7) | debugging.assert_positive(p) | debugging.assert_negative(-p)
debugging.assert_non_negative(ids) | debugging.assert_non_positive(-ids)
debugging.assert_rank(x, 2) | debugging.assert_type(i, tf.int32)
"""

_OPERATORS = """
identity(x * np.arange(4.0)) | identity(np.arange(4.0) - x) | identity(x * np.sqrt(2))
identity(i / 2) | identity(u8 / 255) | identity(i // 2) | identity(i * np.int64(2))
identity(x + [1, 2, 3, 4]) | identity(x**2 % 0.7) | identity(-x @ w) | identity(~b & c)
identity(t[..., 1:3, tf.newaxis, ::-1]) | identity(x[ids[0]]) | identity(x[b]) | identity(i == 4)
identity(abs(x) >= 0.5)
"""

_MATH = """
add(1, 2) | add(1.0, 2) | add(x, np.ones(4)) | add(np.ones(4), 1) | divide(i, 2) | divide(u8, u8)
truediv(x, y) | divide_no_nan(x, y * 0) | xlogy(tf.zeros(4), 0) | xlogy(x, p)
multiply_no_nan(x, y) | multiply_no_nan([np.inf, np.nan, 2], [0.0, 0, 3]) | pow(p, x) | pow(i, 2)
pow(2.0, x) | mod(i, 3) | floormod(x, 0.7) | floordiv(i, -2) | floordiv(x, 0.7) | acosh(p + 1)
round(x * 0 + [0.5, 1.5, 2.5, -0.5]) | sqrt(2.0) | atan2(x, y) | add_n([x, y, p])
is_finite(x / tf.cast(i, x.dtype)) | is_inf(x / tf.cast(i, x.dtype))
is_nan(tf.sqrt(tf.stop_gradient(x))) | logical_not(b) | reduce_mean([1.0, 2.0])
reduce_sum([x, y], 0) | reduce_sum(u8) | reduce_sum(x, []) | softmax(t, 1) | log_softmax(t, 0)
count_nonzero(i) | count_nonzero(b, 1, True, tf.int32) | top_k(x, 2) | top_k(i, 3).indices
top_k(v).values | in_top_k(ids, tf.cast(x, tf.float32), 2) | l2_normalize(x) | l2_normalize(x, 1)
l2_normalize(x * 0, -1) | unsorted_segment_sum(x, [1, -1, 1], 3) | confusion_matrix(ids, [2, 2, 1])
confusion_matrix(ids, ids, 4, weights=[1, 2, 3])
"""

_NN = """
compute_average_loss(v) | compute_average_loss(x, p[:, 0], 8) | scale_regularization_loss(v)
leaky_relu(x) | leaky_relu(x, alpha=0.25) | gelu(x, True) | silu(x, 2.0) | l2_loss(x)
moments(t, [0, 2]) | moments(x, [1], keepdims=True)
batch_normalization(x, v, v * v, None, y[0], 1e-3) | bias_add(t, v)
batch_normalization(x, s, s * s, v, None, 0.1)
bias_add(image, x[0, :2][:1] + image[0, :, 0, 0], "NCHW")
sigmoid_cross_entropy_with_logits(labels=p, logits=x * 30)
weighted_cross_entropy_with_logits(p, x, 3.0)
softmax_cross_entropy_with_logits(p / tf.reduce_sum(p, 1, True), x) | dropout(x, 0.0)
softmax_cross_entropy_with_logits(tf.one_hot([0, 1, 2, 0], 3, axis=0), x, axis=0)
sparse_softmax_cross_entropy_with_logits(labels=ids, logits=x) | embedding_lookup(x, pairs)
embedding_lookup(x, ids, max_norm=1.0) | conv1d(image[0], kernel[0], 2, "SAME")
conv2d(image, kernel, 1, "VALID") | conv2d(image, kernel, [1, 2, 2, 1], "SAME")
conv2d(image, kernel, [2, 1], [[0, 0], [1, 2], [0, 1], [0, 0]])
depthwise_conv2d(image, kernel, [1] * 4, "SAME")
conv2d(tf.stop_gradient(image), tf.stop_gradient(kernel), 1, "SAME", dilations=2)
conv2d_transpose(image, kernel, [2, 12, 13, 3], 2)
conv2d_transpose(image, kernel, [2, 8, 8, 3], [1, 1, 1, 1], "VALID")
"""

_LINALG = """
matmul(x, w) | matmul(x, y, transpose_a=True) | matmul(t, x, transpose_b=True)
matmul(i, i, adjoint_b=True) | matmul(y[:, :3], [[1], [2], [3]]) | matvec(t, v)
matvec(w, v, transpose_a=True) | einsum("bij,jk->bik", t, w) | tensordot(t, w, 1)
tensordot(t, x, [[1, 2], [0, 1]]) | matrix_transpose(t) | norm(t) | norm(x, 1)
norm(x, np.inf, 1, True) | norm(t, "fro", (-2, -1)) | norm(x, keepdims=True) | norm(x, 3, axis=0)
global_norm([x, None, v]) | trace(m) | trace(i) | diag(x) | diag_part(t) | diag_part(x, k=1)
band_part(t, -1, 0) | band_part(x, 1, 1) | cholesky(spd) | det(m) | slogdet(m) | logdet(spd)
inv(m) | inv(m, adjoint=True) | pinv(x) | solve(m, t) | solve(m, t, adjoint=True)
triangular_solve(spd, t) | triangular_solve(spd, t, lower=False, adjoint=True)
cholesky_solve(tf.linalg.cholesky(spd), t) | eigvalsh(spd) | eigh(spd)[1] ** 2 | qr(w)[0]
qr(m, full_matrices=True)[1] | svd(x, compute_uv=False) | svd(x)[1] ** 2
svd(x[:, :2], full_matrices=True)[2] ** 2
"""


def _split(text, prefix=""):
    return [
        prefix + case.strip() for line in text.splitlines() for case in line.split(" | ") if case
    ]


_math = [
    *_each("abs asinh atan ceil cos cosh erf erfc exp expm1 floor log_sigmoid negative", "x"),
    *_each("reciprocal sigmoid sign sin sinh softmax log_softmax softplus square tan tanh", "x"),
    *_each("acos asin atanh digamma erfinv lgamma log log1p rsqrt sqrt", "p"),
    *_each("abs negative sign square", "i"),
    *_each("add subtract multiply maximum minimum squared_difference", "x, v", "i, 2", "s, 0.5"),
    *_each("equal not_equal greater greater_equal less less_equal", "x, y", "i, 4"),
    *_each("logical_and logical_or logical_xor", "b, c"),
    *_each(
        "reduce_sum reduce_mean reduce_prod reduce_max reduce_min", "t", "t, [0, -1], True", "i, 1"
    ),
    *_each("reduce_std reduce_variance reduce_logsumexp", "t", "t, axis=1, keepdims=True"),
    *_each("reduce_all reduce_any", "b", "b, 0"),
    *_each("argmax argmin", "x", "t, -1", "i, 1, tf.int32"),
    *_each("cumsum cumprod", "x", "x, 1, exclusive=True", "i, -1, True, True"),
]
_nn = [
    *_each("elu gelu relu relu6 selu silu softsign", "x * 4"),
    *_each("max_pool avg_pool max_pool2d avg_pool2d", 'image, 2, 2, "SAME"'),
    *_each("max_pool avg_pool", 'image, [1, 3, 2, 1], [1, 1, 2, 1], "VALID"'),
]
CASES = [
    *_split(_TOP),
    *_split(_OPERATORS),
    *(f"math.{case}" for case in _math + _split(_MATH)),
    *(f"nn.{case}" for case in _nn + _split(_NN)),
    *_split(_LINALG, "linalg."),
]

# TensorFlow rounds their constants to float32, even for float64 inputs.
ROUNDED_CONSTANTS = {"nn.gelu(x * 4)", "nn.gelu(x, True)", "nn.leaky_relu(x)"}

# These agree in shape, dtype and distribution.
DRAWS = _split(
    """
random.uniform([4000]) | random.uniform([40, 100], -2, 3, x.dtype)
random.uniform([4000], 2, 9, tf.int32) | random.normal([4000])
random.normal([1000, 4], v, 0.5, x.dtype) | random.normal([4000], seed=3)
random.truncated_normal([4000], 1.0, 2.0, x.dtype) | random.gamma([2000], [0.5, 3.0], 2.0, x.dtype)
random.categorical(x, 2000) | random.categorical(x, 2000, tf.int32)
random.shuffle(tf.range(4000))[:2000] | random.stateless_uniform([4000], [1, 2], 1, 4, x.dtype)
random.stateless_normal([4000], [1, 2], 1.0) | nn.dropout(tf.ones([4000], x.dtype), 0.25)
nn.dropout(tf.ones([4000, 2]), 0.5, [4000, 1])
image.random_flip_left_right(tf.tile(v[None, None, :2, None], [4000, 1, 1, 1]))[:, 0, 0]
image.random_flip_up_down(tf.tile(v[None, :2, None, None], [4000, 1, 1, 1]))[:, 0, 0]
"""
)
