"""Functions as ONNX models: each primitive, sizes that vary, and what is refused."""

import numpy as np
import onnx
import pytest

import steppe
import steppe.numpy as xp
from onnx_runs import OnnxFile, normal
from steppe import TensorSpec, _engine, nn
from steppe._onnx import model, translation

INTEGERS = "int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()


@pytest.fixture
def export(tmp_path):
    def export(fn, *inputs, **options):
        specs = [TensorSpec(x) if isinstance(x, tuple) else x for x in inputs]
        steppe.export(fn, tmp_path / "f.onnx", *specs, **options)
        return OnnxFile(tmp_path / "f.onnx")

    return export


def on_tensors(fn):
    return lambda *arrays: fn(*map(xp.asarray, arrays))


def test_each_primitive_is_translated_or_refused_with_a_reason():
    for name in _engine.primitive_names():
        assert (name in translation.TRANSLATED) != (name in translation.REFUSED), name
    assert translation.REFUSED.keys() <= set(_engine.primitive_names())
    assert all(translation.REFUSED.values())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_of_floats(export, dtype):
    unary = "negative abs sign exp expm1 log log1p tanh sqrt sin cos floor ceil round isnan".split()
    binary = """add subtract multiply divide floor_divide mod power maximum minimum arctan2 equal
        not_equal less less_equal""".split()

    def fn(a, b):
        results = [getattr(xp, name)(a) for name in unary]
        results += [getattr(xp, name)(a, b) for name in binary]
        results += [xp.astype(a, each) for each in ["bool", *INTEGERS]]
        return [*results, nn.sigmoid(a), nn.relu(a), xp.erf(a), xp.erfc(a), xp.max(a + b, 1)]

    values = np.array(
        [0, -0.0, 1e-9, 0.3, -0.5, 1, -1, 2.5, -7, 300, 1e30, np.inf, -np.inf, np.nan]
    )
    a = values[abs(values) != 1e30].astype(dtype)
    export(fn, a[:, None], a).assert_matches(on_tensors(fn), a[:, None], a, tolerance=1e-5)


def test_small_arguments_keep_their_digits(export):
    x = np.float32([1e-20, -1e-9, 3e-5, -0.02, 0.4, 0.7])
    found = export(lambda x: (xp.expm1(x), xp.log1p(x)), x)(x)
    np.testing.assert_allclose(found, [np.expm1(x), np.log1p(x)], 2e-6)


def test_special_functions(export):
    x = np.array(
        [0, 1e-30, -0.3, 0.9, 0.999, 1e-15 - 1, 1, -1, 2, -2.5, -40.1, 1e9, np.inf, np.nan]
    )

    def fn(x):
        return xp.erfinv(x), xp.lgamma(x)

    export(fn, x).assert_matches(on_tensors(fn), x, tolerance=1e-9)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_functions_of_integers(export, dtype):
    binary = """add subtract multiply floor_divide mod power maximum minimum equal less less_equal
        bitwise_and bitwise_or bitwise_xor left_shift right_shift""".split()

    def fn(a, b):
        results = [getattr(xp, name)(a, b) for name in binary]
        results += [-a, abs(a), xp.sign(a), ~a, a // 3, a % 3, a**3, a >> 2, xp.where(a < b, a, b)]
        small = (a & 7) + (b & 3)
        return [*results, xp.cumsum(small, 0), xp.sum(small, 1), small @ small, xp.pad(a, 1)]

    limits = np.iinfo(dtype)
    a = np.array([0, 1, 2, 7, 40, 100, -1, -2, -7]).astype(dtype)
    a = np.append(a, np.array([limits.min, limits.max, limits.max // 3], dtype))
    export(fn, a[:, None], a).assert_matches(on_tensors(fn), a[:, None], a)


def test_functions_of_bools(export):
    def fn(a, b):
        folds = [fold(a ^ b, 1) for fold in (xp.all, xp.any, xp.max, xp.argmax, xp.sort, xp.sum)]
        return [a + b, a * b, a & b, a | b, ~a, a == b, a < b, xp.where(a, b, ~b), *folds]

    a = np.array([False, True, True])
    export(fn, a[:, None], a).assert_matches(on_tensors(fn), a[:, None], a)


def gradient_of(fn):
    return steppe.grad(lambda x: xp.sum(xp.sin(fn(x))))


def recurrence(x, reverse=False):
    def step(h, row):
        h = xp.tanh(h * 0.5 + row)
        return h, 2 * h

    return steppe.scan(step, xp.zeros_like(x[:, 0]), xp.swapaxes(x, 0, 1), reverse=reverse)


def halved(x):
    return steppe.while_loop(lambda y: xp.max(xp.abs(y)) > 0.1, lambda y: y * 0.5, x)


def halved_at_most(x):
    def is_large(y):
        return xp.max(xp.abs(y)) > 0.7

    return steppe.while_loop(is_large, lambda y: xp.sin(y) * 0.9, x, maximum_iterations=5)


def filled_in_a_loop(x):
    def step(i, out):
        return xp.slice_update(out, (0, i, 0), xp.slice(x, (0, i, 0), (len(x), 1, 3)) * i)

    return steppe.fori_loop(0, x.shape[1], step, xp.zeros_like(x))


def first_largest(x):
    return xp.argmax(x[0, :, 0])


KERNEL = normal(3, 3, 4)
# Each takes (batch, time, 3).
OF_ANY_SIZE = {
    "means": lambda x: (xp.mean(x), xp.mean(x, 1), xp.var(x, (0, 1)), xp.prod(x, 0)),
    "numbers": lambda x: (x / len(x), x * x.shape[1] ** -0.5, x + (x.size - 1), x * 0.1 * len(x)),
    "a scaled number": lambda x: x * (0.37 / x.shape[1]) + np.log(x.shape[1]),
    "ranges": lambda x: x * xp.arange(x.shape[1])[:, None] + xp.arange(len(x))[:, None, None],
    "causal": lambda x: nn.softmax(xp.where(xp.tri(x.shape[1]) > 0, x @ x.mT, -1e9)) @ x,
    "reshapes": lambda x: (
        x.reshape(-1, 3),
        x.reshape(len(x), -1),
        x.T.ravel(),
        xp.tile(x, (2, 1)),
    ),
    "slices": lambda x: (x[:, -1], x[:, 1:], x[:, :-1], x[:, ::-1], x[::2, 1::3], x[:, 2:]),
    "clamped slices": lambda x: (x[:, :5], x[:, -6:], x[:, :100], x[:3]),
    "halves": lambda x: (x[:, : x.shape[1] // 2], x[:, x.shape[1] // 2 :]),
    "a large divisor": lambda x: x[:, : (x.shape[1] + 37) // 100],
    "to a multiple": lambda x: xp.pad(x, [(0, 0), (0, -x.shape[1] % 4), (0, 0)]).reshape(
        len(x), -1, 12
    ),
    "padding": lambda x: (
        xp.pad(x, 2, constant_values=3),
        xp.pad(x, [(0, 0), (1, 2), (0, 0)], "edge"),
    ),
    "reflection": lambda x: xp.pad(x, [(0, 0), (1, 1), (0, 0)], "reflect"),
    "diagonal": lambda x: xp.diagonal(x @ x.mT, 0, 1, 2),
    "signs": lambda x: (xp.cbrt(x), xp.copysign(x, -0.0 * x), xp.fmod(x, 0.7)),
    "means of copies": lambda x: [xp.mean(xp.broadcast_to(x[0, 0], (3, 3, 3)), i) for i in (0, 2)],
    "pooling of zeros": lambda x: [
        pool(xp.pad(x - 3, [(0, 0), (1, 1), (0, 0)]), 3, strides=2)
        for pool in (nn.max_pool, nn.average_pool)
    ],
    "roll": lambda x: xp.roll(x, 1, 1),
    "joins": lambda x: (xp.concatenate([x, x[:, :1], x], 1), xp.stack([x, -x]), xp.repeat(x, 2, 1)),
    "NumPy's arrays": lambda x: (
        (x + np.ones((len(x), 1, 3), "f")) * np.arange(x.shape[1], dtype="f")[:, None]
    ),
    "sorts": lambda x: (xp.sort(x, 1), xp.argsort(-x, 0), xp.top_k(x, 2), xp.argmin(x, 1)),
    "sums so far": lambda x: (xp.cumsum(x, 1), xp.cumprod(x, 1)),
    "gathers": lambda x: (
        xp.take(x, xp.argmax(x, 2) - 3, 2),
        x[xp.arange(len(x)), first_largest(x)],
    ),
    "segments": lambda x: [
        fold(x[0], xp.argmax(x[0], 1), 4) for fold in (xp.segment_sum, xp.segment_max)
    ],
    "blocks": lambda x: xp.slice_update(x, (0, first_largest(x), 1), xp.ones((1, 1, 2), "float32")),
    "products": lambda x: (xp.einsum("bti,bsj->bijts", x, x), xp.einsum("bti,btj->ij", x, x)),
    "transforms": lambda x: (xp.fft.rfft(xp.swapaxes(x, 1, 2)), xp.fft.fft((x, 2 * x))),
    "scan": recurrence,
    "reversed scan": lambda x: recurrence(x, reverse=True),
    "scan of the rest": lambda x: steppe.scan(lambda h, u: (h + u, h), x[0], x[1:]),
    "associative scan": lambda x: steppe.associative_scan(xp.add, x, axis=1),
    "while": halved,
    "counted loop": filled_in_a_loop,
    "cond": lambda x: steppe.cond(x[0, 0, 0] > 0, lambda: recurrence(x)[0], lambda: xp.mean(x, 1)),
    "one row apart": lambda x: x + 1 if len(x) == 1 else x - 1,
    "one length apart": lambda x: x + 1 if x.shape[1] == 300 else xp.tanh(x),
    "strided convolution": lambda x: nn.conv(x, KERNEL, strides=2, padding="same"),
    "poolings": lambda x: [
        pool(x, 3, strides=2, padding="same") for pool in (nn.max_pool, nn.average_pool)
    ],
    "gradient of slices": gradient_of(lambda x: x[:, ::-2] * x[:, -1:]),
    "gradient of a scan": gradient_of(lambda x: recurrence(x)[1]),
    "gradient of a while": gradient_of(halved_at_most),
    "gradient of a sort": gradient_of(lambda x: xp.sort(x, 1)[:, 0] / x[:, 0]),
    "gradient of windows": gradient_of(
        lambda x: nn.max_pool(nn.conv(x, KERNEL, padding="same"), 3, strides=2, padding="same")
    ),
    "gradient of a transform": gradient_of(lambda x: xp.fft.rfft(xp.swapaxes(x, 1, 2))[1]),
}


@pytest.mark.parametrize("name", OF_ANY_SIZE)
def test_one_file_serves_all_sizes(export, name):
    fn = OF_ANY_SIZE[name]
    exported = export(fn, (None, None, 3))
    assert exported.inputs == {"x": ["batch", "x_dim_1", 3]}
    for batch, time in [
        (1, 1),
        (1, 6),
        (3, 1),
        (2, 2),
        (7, 7),
        (2, 62),
        (2, 63),
        (4, 163),
        (1, 300),
    ]:
        exported.assert_matches(on_tensors(fn), normal(batch, time, 3))


@pytest.mark.parametrize(
    "formula",
    [
        lambda b, t: int(int((t - 2) * 0.25) * 0.1),
        lambda b, t: min(b - 128, int(t * 0.15)),
        lambda b, t: t + (t == 97),
        lambda b, t: b * (t > b + 60),
    ],
)
def test_a_number_that_mimics_a_formula_is_refused_or_right(export, formula):
    try:
        exported = export(lambda x: xp.sum(x) + formula(*x.shape), (None, None))
    except ValueError as error:
        assert "no one ONNX graph" in str(error)
        return
    for shape in [(138, 883), *((6, t) for t in range(1, 130))]:
        assert exported(np.zeros(shape, "float32")) == [formula(*shape)]


def test_sizes_are_shared_only_where_the_function_needs_it(export):
    def fn(query, key, value):
        return nn.softmax(query @ key.mT) @ value

    exported = export(fn, *[(None, None, 2)] * 3)
    assert list(exported.inputs.values()) == [
        ["batch", "query_dim_1", 2],
        ["batch", "key_dim_1", 2],
        ["batch", "key_dim_1", 2],
    ]
    assert "If" not in exported.ops
    exported.assert_matches(on_tensors(fn), normal(2, 3, 2), normal(2, 5, 2), -normal(2, 5, 2))


def test_square_inputs_have_a_size_each(export):
    def fn(a, b):
        return xp.mean(a @ a) + xp.mean(b @ b, 0)

    exported = export(fn, (None, None), (None, None))
    assert exported.inputs == {"a": ["batch", "batch"], "b": ["b_dim_0", "b_dim_0"]}
    exported.assert_matches(on_tensors(fn), normal(2, 2), normal(5, 5))


def test_a_decorated_function_with_nests_variables_and_names(tmp_path):
    weights = steppe.Variable(normal(4, 2))

    @steppe.function
    def score(features, temperature):
        logits = features["x"] @ weights / temperature
        return {"logits": logits, "same": logits, "x": features["x"], "weights": weights}

    inputs = {"x": TensorSpec((None, 4))}, np.float32(1)
    steppe.export(score, tmp_path / "score", *inputs, format="onnx", metadata={"k": "v"})
    exported = OnnxFile(tmp_path / "score")
    assert exported.inputs == {"features.x": ["batch", 4], "temperature": []}
    assert exported.outputs == ["logits", "same", "x", "weights"]
    assert exported.session.get_modelmeta().custom_metadata_map == {"k": "v"}
    exported.assert_matches(score, {"x": normal(5, 4)}, np.float32(2))


def test_equal_keys_give_equal_draws(export):
    def fn(key, x):
        return (
            x + steppe.random.normal(key, x.shape),
            steppe.random.uniform(key, x.shape),
            steppe.random.dropout(key, x, 0.3),
        )

    key = np.asarray(steppe.random.key(3))
    export(fn, key, (None, 4)).assert_matches(on_tensors(fn), key, normal(9, 4))


def test_bad_indices_and_failed_assertions_stay_errors(export):
    def fn(x, i):
        steppe.assert_all(x < 10, "too large")
        return xp.take(x, i), xp.slice(x, (i + 1,), (2,))

    exported = export(fn, (None,), np.int32(0))
    x = np.arange(5, dtype="float32")
    exported.assert_matches(on_tensors(fn), x, np.int32(2))
    for arguments in [(x, np.int32(5)), (x, np.int32(3)), (x + 9, np.int32(0))]:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            exported(*arguments)


@pytest.mark.parametrize("opset", [13, 17, 18, 20, 23])
def test_opsets(export, opset):
    def fn(x):
        return nn.gelu(x - xp.max(x, 1, keepdims=True)), xp.mean(x, 1), recurrence(x)

    exported = export(fn, (None, None, 3), opset_version=opset)
    assert [each.version for each in exported.model.opset_import] == [opset]
    exported.assert_matches(on_tensors(fn), normal(2, 5, 3))


def test_a_variable_is_read_once_for_all_traces(export, monkeypatch):
    weights, reads, read = steppe.Variable(normal(3, 7)), [], np.asarray
    monkeypatch.setattr(np, "asarray", lambda x, *a, **k: reads.append(x) or read(x, *a, **k))
    export(lambda x: x @ weights, (None, None, 3))
    assert sum(isinstance(x, steppe.Tensor) and x.shape == (3, 7) for x in reads) == 1


def test_the_bits_of_floats_need_a_later_opset(export):
    def fn(x):
        return xp.nextafter(x, 0.0)

    with pytest.raises(ValueError, match="needs opset_version=26"):
        export(fn, (None,))
    export(fn, (None,), opset_version=26).assert_matches(on_tensors(fn), normal(5), tolerance=0)


def test_weights_beyond_one_files_limit_go_beside_it(export, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "MOST_INLINE_BYTES", 10_000)
    first, second = normal(50, 41), normal(41, 70)
    export(lambda x: x @ first @ second, (None, 50)).assert_matches(
        lambda x: x @ first @ second, normal(3, 50)
    )
    assert (tmp_path / "f.onnx").stat().st_size < 1000
    assert sorted(each.name for each in tmp_path.iterdir()) == ["f.onnx", "f.onnx.data"]


def counting(x, count=steppe.Variable(np.float32(0))):  # noqa: B008
    count.assign(count + 1)
    return x * count


def decomposing(x):
    with steppe.name_scope("whiten"):
        return xp.linalg.cholesky(x.T @ x)


REFUSALS = [
    (decomposing, {}, r"cholesky \(in whiten\).* no operator"),
    (counting, {}, "keeps nothing between calls"),
    (lambda x: sum(x[i] for i in range(len(x))), {}, "no one ONNX graph serves all sizes"),
    (lambda x: x if x.shape[0] < 20_000 else -x, {}, r"at input shapes \[\(\d{5}, 3\)\]"),
    (lambda x: x if x.shape[0] % 50 else -x, {}, "no one ONNX graph"),
    (lambda x: np.tri(len(x), dtype="float32") @ x, {}, "a NumPy array of shape"),
    (lambda x: x * np.sin(len(x)), {}, "no simple formula"),
    (lambda x: x.reshape(23, 3), {}, "no length but 23"),
    (lambda x: xp.astype(x, "int32") & 1, {"opset_version": 17}, "needs opset_version=18"),
    (lambda x: x, {"opset_version": 9}, "opset_version must be from 13"),
    (lambda x: x, {"output_names": ["a", "b"]}, "1 outputs need"),
    (lambda x: None, {}, "returns no tensor"),
]


@pytest.mark.parametrize(("fn", "options", "words"), REFUSALS, ids=[x[2] for x in REFUSALS])
def test_a_refusal_leaves_the_older_file(export, tmp_path, fn, options, words):
    (tmp_path / "f.onnx").write_text("older")
    with pytest.raises(ValueError, match=words):
        export(fn, (None, 3), **options)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["older"]


def test_a_failed_write_leaves_the_older_file(export, tmp_path, monkeypatch):
    def fail(path):
        raise OSError("the disk is full")

    (tmp_path / "f.onnx").write_text("older")
    monkeypatch.setattr(onnx.checker, "check_model", fail)
    with pytest.raises(OSError, match="full"):
        export(xp.tanh, (None, 3))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["older"]


def test_what_onnx_lacks_is_computed_beforehand_if_it_can_be(export):
    matrix = steppe.Variable(normal(3, 3))

    def fn(x):
        return x @ xp.linalg.inv(matrix)

    export(fn, (None, 3)).assert_matches(on_tensors(fn), normal(4, 3))
