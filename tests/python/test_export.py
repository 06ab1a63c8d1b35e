"""steppe.export and steppe.load."""

import collections
import copy
import errno
import os
import pickle
import resource
import struct
import zlib

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from steppe import TensorSpec

ROWS = TensorSpec((None, 4))
rng = np.random.default_rng(0)


def batch(rows):
    return rng.standard_normal((rows, 4), dtype=np.float32)


def resealed(contents):
    return contents[:-4] + struct.pack("<I", zlib.crc32(contents[:-4]))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.steppe"


def round_trip(fn, path, *inputs, **options):
    steppe.export(fn, path, *inputs, **options)
    return steppe.load(path)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        steppe.remat,
        lambda f: lambda x: steppe.scan(lambda c, _: (f(c), None), x, length=2)[0],
    ],
    ids=["plain", "remat", "scan"],
)
def test_keeps_custom_gradients(wrap, path):
    scale = steppe.Variable(np.float32(3), trainable=False)

    @steppe.custom_gradient
    def reversing(x, ignored):
        return xp.tanh(x), lambda up: (-scale * up * x, None)

    fn, x = wrap(lambda x: reversing(x, x * 2) + x), batch(5)
    round_trip(fn, path, ROWS).save(path)
    expected, found = (steppe.grad(lambda x, f=f: xp.sum(f(x)))(x) for f in (fn, steppe.load(path)))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_keeps_the_weights_as_they_were(path):
    w, x = steppe.Variable(batch(4)), batch(5)
    expected = np.tanh(x @ np.asarray(w))
    loaded = round_trip(lambda x: xp.tanh(x @ w), path, ROWS, metadata={"classes": "é, 猫"})
    w.assign(w * 0)
    np.testing.assert_allclose(loaded(x), expected, atol=1e-6)
    np.testing.assert_allclose(loaded(x.astype("float64")[::-1]), expected[::-1], atol=1e-6)
    assert loaded.inputs == [TensorSpec((None, 4), "float32", "x")]
    assert loaded.outputs == [TensorSpec((None, 4), "float32", "output")]
    assert (loaded.batch_sizes, loaded.metadata) == ((1, 8, 64), {"classes": "é, 猫"})
    for twin in (pickle.loads(pickle.dumps(loaded)), copy.deepcopy(loaded)):
        np.testing.assert_array_equal(twin(x), loaded(x))


def test_stores_an_array_once_for_all_batch_sizes(path):
    table = batch(1000)
    steppe.export(lambda ids: xp.take(table, ids, axis=0), path, TensorSpec((None,), "int32"))
    assert table.nbytes < path.stat().st_size < table.nbytes + 2000


def test_keeps_nests_and_names(path):
    Pair = collections.namedtuple("Pair", "low high")

    def fn(features, scale):
        x = features["a"] + features["b"][0] * scale
        return {"range": Pair(x.min(1), x.max(1)), "nothing": None, "scale": [scale * 2]}

    loaded = round_trip(fn, path, {"a": ROWS, "b": [ROWS]}, np.float32(0))
    assert [x.name for x in loaded.inputs] == ["features.a", "features.b_0", "scale"]
    assert [x.name for x in loaded.outputs] == ["range.low", "range.high", "scale_0"]
    a, b = batch(11), batch(11)
    named = {"scale": 3, "features.a": a, "features.b_0": b}
    for result in (loaded({"b": [b], "a": a}, 3), loaded(**named)):
        np.testing.assert_allclose(result["range"][1], (a + b * 3).max(1), atol=1e-6)
        assert (result["nothing"], float(result["scale"][0])) == (None, 6)
    with pytest.raises(ValueError, match="must be nested as"):
        loaded({"a": a}, 3)
    with pytest.raises(ValueError, match="has 2 rows, but an earlier one has 11"):
        loaded({"a": a, "b": [b[:2]]}, 3)


def test_an_example_is_exact_unless_batch_sizes_are_given(path):
    exact = round_trip(xp.exp, path, batch(3))
    assert exact.batch_sizes == ()
    with pytest.raises(ValueError, match=r"float32\(3, 4\), not float32\(2, 4\)"):
        exact(batch(2))
    assert round_trip(xp.exp, path, batch(3), batch_sizes=[2])(batch(5)).shape == (5, 4)


def recurrence(x):
    start = np.zeros((len(x), 1), "float32")
    return steppe.scan(lambda h, column: (xp.tanh(h + column[:, None]), h), start, x.T)[0]


INDEPENDENT = {
    "softmax": steppe.nn.softmax,
    "rows joined with another axis": lambda x: steppe.nn.relu(x.T.reshape(-1)).reshape(4, -1).T,
    "recurrence": recurrence,
    "loop over the rows": lambda x: steppe.scan(lambda _, row: ((), row.sum()), (), x)[1],
    "sorting": lambda x: xp.take_along_axis(x, xp.argsort(x, axis=1), axis=1),
    "gradient": steppe.grad(lambda x: xp.sin(x).sum()),
    "counted loop": lambda x: steppe.while_loop(
        lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * x), (0, x)
    )[1],
}


@pytest.mark.parametrize("fn", INDEPENDENT.values(), ids=INDEPENDENT)
@pytest.mark.parametrize("sizes", [(1, 4), (4,), (1,)], ids=str)
def test_independent_rows_are_split_and_padded(fn, sizes, path):
    loaded = round_trip(fn, path, ROWS, batch_sizes=sizes)
    for rows in (1, 3, 4, 9):
        x = batch(rows)
        np.testing.assert_allclose(loaded(x), fn(xp.asarray(x)), atol=1e-6)
    assert loaded(batch(0)).shape[0] == 0


def halve_until_small(x):
    return steppe.while_loop(lambda x: abs(x).max() > 0.1, lambda x: x / 2, x)


DEPENDENT = {
    "centring": (lambda x: x - x.sum(0), "through reduce"),
    "pairs": (lambda x: (x @ x.T).sum(1), "through dot"),
    "reversal": (lambda x: x[::-1], "through slice"),
    "running total": (lambda x: xp.cumsum(x, axis=0), "through cumsum"),
    "position": (lambda x: x + xp.arange(len(x))[:, None], "on its position, through add"),
    "scrambling": (lambda x: x.T.reshape(-1, 4), "output is not the batch"),
    "carry over rows": (lambda x: steppe.scan(lambda c, r: (c + r, c), x[0], x)[1], "through"),
    "branch": (lambda x: steppe.cond(x.max() > 1, lambda: x, lambda: -x), "through reduce"),
    "loop": (halve_until_small, "through reduce"),
    "size": (lambda x: x / len(x), "depends on the batch size"),
    "count": (lambda x: x * xp.ones(len(x)).sum(), "depends on the batch size"),
    "total": (lambda x: x.sum(), "through reduce"),
}


@pytest.mark.parametrize(("fn", "reason"), DEPENDENT.values(), ids=DEPENDENT)
def test_other_functions_take_only_the_sizes_held(fn, reason, path):
    loaded = round_trip(fn, path, ROWS, batch_sizes=(1, 4))
    assert not loaded.takes_any_batch_size
    x = batch(4)
    np.testing.assert_allclose(loaded(x), fn(xp.asarray(x)), atol=1e-6)
    with pytest.raises(ValueError, match=rf"only the batch sizes \(1, 4\).*{reason}"):
        loaded(batch(3))


def test_a_special_case_for_one_row_serves_only_one_row(path):
    loaded = round_trip(lambda x: x * (2 if len(x) > 1 else 0), path, ROWS, batch_sizes=(1, 4))
    x = batch(5)
    np.testing.assert_array_equal(loaded(x), x * 2)
    np.testing.assert_array_equal(loaded(x[:1]), 0)


def test_padding_cannot_fail_but_a_bad_index_does(path):
    table = batch(3)
    lookup = lambda ids: xp.take(table, ids - 10, axis=0)  # noqa: E731
    loaded = round_trip(lookup, path, TensorSpec((None,), "int32"), batch_sizes=[8])
    np.testing.assert_array_equal(loaded(np.array([12, 10])), table[[2, 0]])
    with pytest.raises(IndexError, match="index 3 is out of range"):
        loaded(np.array([13]))
    with pytest.raises(TypeError, match="int32.*not float64"):
        loaded(np.array([10.5]))


def test_a_file_does_not_depend_on_the_machine(path):
    def contents():
        steppe.export(recurrence, path, ROWS)
        return path.read_bytes()

    config = steppe.config
    first, isa, threads = contents(), config.isa(), config.threads()
    try:
        config.set_isa("baseline")
        config.set_threads(threads + 3)
        assert contents() == first
    finally:
        config.set_isa(isa)
        config.set_threads(threads)


DAMAGE = {
    "it is empty": lambda _: b"",
    "it is truncated": lambda data: data[:-1],
    "it is too long": lambda data: data + b"\0",
    "checksum does not match": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "transferred as text": lambda data: data.replace(b"\n", b"\r\n"),
    "zip archive": lambda _: b"PK\3\4" + bytes(100),
    "version 4.*upgrade steppe": lambda data: resealed(data[:8] + b"\4" + data[9:]),
    "over 64 MiB": lambda data: resealed(data[:28] + b"\xff" * 4 + data[32:]),
    "does not describe": lambda data: resealed(data.replace(b'"tensor"}', b"[[[[[[[[}")),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_damaged_file_is_refused(reason, path):
    steppe.export(xp.exp, path, ROWS)
    path.write_bytes(DAMAGE[reason](path.read_bytes()))
    with pytest.raises(steppe.FormatError, match=reason):
        steppe.load(path)


def test_a_file_larger_than_memory_is_refused_unread(path):
    steppe.export(xp.exp, path, ROWS)
    size = 2 * steppe.config.memory_limit
    with open(path, "r+b") as file:
        file.seek(16)
        file.write(struct.pack("<Q", size))
        file.truncate(size)
    with pytest.raises(MemoryError, match="cannot load .*model.steppe: it needs"):
        steppe.load(path)


def test_what_is_no_regular_file_is_refused(path):
    with pytest.raises(FileNotFoundError, match="model.steppe"):
        steppe.load(path)
    with pytest.raises(IsADirectoryError):
        steppe.load(path.parent)
    os.mkfifo(path)
    with pytest.raises(steppe.FormatError, match="not a regular file"):
        steppe.load(path)


def test_a_failed_write_leaves_the_earlier_file(path):
    steppe.export(xp.exp, path, ROWS)
    earlier, table = path.read_bytes(), batch(1 << 20)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (table.nbytes // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="model.steppe") as caught:
            steppe.export(lambda x: x @ table.T, path, ROWS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert (path.read_bytes(), list(path.parent.iterdir())) == (earlier, [path])


@pytest.mark.parametrize(
    ("error", "message", "fn", "inputs", "options"),
    [
        (ValueError, "only an input's first axis", xp.exp, [TensorSpec((None, None))], {}),
        (ValueError, "batch sizes of at least 1", xp.exp, [ROWS], {"batch_sizes": [0]}),
        (ValueError, "2 names for 1 outputs", xp.exp, [ROWS], {"output_names": ["a", "b"]}),
        (ValueError, "made a variable", lambda x: x * steppe.Variable(1.0), [ROWS], {}),
        (TypeError, "keys must be strings", lambda x: {1: x}, [ROWS], {}),
        (steppe.TraceError, "must be traceable", lambda x: x * float(x[0, 0]), [ROWS], {}),
    ],
)
def test_what_cannot_be_exported_writes_nothing(error, message, fn, inputs, options, path):
    with pytest.raises(error, match=message):
        steppe.export(fn, path, *inputs, **options)
    assert not list(path.parent.iterdir())
