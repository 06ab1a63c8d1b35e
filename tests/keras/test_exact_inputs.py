"""No input is silently converted into another value."""

import keras
import numpy as np
import pytest
from keras import layers, ops

import steppe
import steppe.numpy as xp

IDS = np.array([[7], [2**31 + 5], [2**32 + 1], [9_007_199_254_740_001]])
FINE = 1 + np.arange(4.0)[:, None] * 1e-12


class Batches(keras.utils.PyDataset):
    def __init__(self, x):
        super().__init__()
        self.x = x

    def __len__(self):
        return 2

    def __getitem__(self, i):
        return (self.x[2 * i : 2 * i + 2],)


def eagerly(model, x):
    model.compile(run_eagerly=True)
    return model.predict(x, verbose=0)


WAYS_IN = pytest.mark.parametrize(
    "run",
    [
        pytest.param(lambda model, x: model.predict(x, batch_size=3, verbose=0), id="predict"),
        pytest.param(lambda model, x: model.predict(x.tolist(), verbose=0), id="list"),
        pytest.param(lambda model, x: model.predict(x.astype(object), verbose=0), id="objects"),
        pytest.param(lambda model, x: model.predict(iter([(x,)]), verbose=0), id="iterator"),
        pytest.param(lambda model, x: model.predict(Batches(x), verbose=0), id="dataset"),
        pytest.param(lambda model, x: model.predict_on_batch(x), id="on_batch"),
        pytest.param(lambda model, x: np.asarray(model(x)), id="call"),
        pytest.param(lambda model, x: np.asarray(steppe.function(model)(x)), id="function"),
        pytest.param(eagerly, id="eagerly"),
    ],
)


class Hashing(keras.Model):
    def call(self, x):
        return (x * 3 + ops.ones((), "int32")) % 1000


@WAYS_IN
@pytest.mark.parametrize("is_declared", [True, False])
def test_int64_ids_arrive_whole(run, is_declared):
    model = Hashing()
    if is_declared:
        model = keras.Sequential([keras.Input((1,), dtype="int64"), model])
    np.testing.assert_equal(run(model, IDS), (IDS * 3 + 1) % 1000)


@WAYS_IN
def test_an_int32_input_refuses_what_it_cannot_hold(run):
    model = keras.Sequential([keras.Input((1,), dtype="int32"), layers.Identity()])
    np.testing.assert_equal(run(model, -IDS % 9 - 4), -IDS % 9 - 4)
    with pytest.raises(IndexError, match=r"does not fit.*2147483653"):
        run(model, IDS)


@WAYS_IN
@pytest.mark.parametrize("declared", ["float64", None])
def test_float64_layers_get_float64(run, declared):
    model = keras.Sequential([keras.Input((1,), dtype=declared), layers.Identity(dtype="float64")])
    np.testing.assert_equal(run(model, FINE), FINE)


@WAYS_IN
def test_float64_layers_in_a_model_of_ones_own_get_float64(run):
    class Holder(keras.Model):
        def __init__(self):
            super().__init__()
            self.inner = layers.Identity(dtype="float64")

        def call(self, x):
            return self.inner(x)

    np.testing.assert_equal(run(Holder(), FINE), FINE)


def test_ids_that_are_stored_as_float64_arrive_whole():
    model = keras.Sequential([keras.Input((1,), dtype="int64"), layers.Identity()])
    np.testing.assert_equal(model.predict(IDS.astype("float64"), verbose=0), IDS)


def test_float64_in_a_layer_alone_in_ops_and_in_targets():
    np.testing.assert_equal(np.asarray(layers.Identity(dtype="float64")(FINE)), FINE)
    zero = ops.zeros((), "float64")
    np.testing.assert_equal(np.asarray(ops.add(zero, FINE)), FINE)
    np.testing.assert_equal(np.asarray(ops.add(ops.array(FINE, "float64"), ops.zeros(()))), FINE)
    model = keras.Sequential([keras.Input((1,)), layers.Identity()])
    model.compile(loss=keras.losses.MeanAbsoluteError(dtype="float64"))
    assert model.evaluate(np.ones((4, 1)), FINE, verbose=0) == pytest.approx(1.5e-12, 1e-3, 0)


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_a_float_input_does_not_round_an_embeddings_ids(dtype):
    embedding = layers.Embedding(1000, 1, dtype="mixed_bfloat16")
    model = keras.Sequential([embedding])
    model.build((None, 1))
    embedding.set_weights([np.arange(1000.0)[:, None] % 2])
    assert model.predict_on_batch(np.array([[999]], dtype)).item() == 1


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_large_id_or_label_is_not_taken_for_a_small_one(dtype):
    ids = np.array([2**32 + 1], dtype)
    with pytest.raises(IndexError):
        np.asarray(layers.Embedding(3, 2)(ids))
    with pytest.raises(IndexError):
        np.asarray(ops.sparse_categorical_crossentropy(ids, ops.ones((1, 3)) / 3))
    assert not np.asarray(ops.one_hot(ids, 3)).any()


def test_integers_keep_their_64_bits_in_ops():
    counts = np.full(3, 2 * 10**9)
    assert int(ops.sum(counts)) == int(ops.cumsum(counts)[-1]) == 6 * 10**9
    assert int(ops.add(ops.sum(counts), ops.ones((), "int32"))) == 6 * 10**9 + 1
    assert ops.convert_to_tensor([1, 2**40]).tolist() == [1, 2**40]
    assert int(ops.convert_to_tensor(-(2**40))) == -(2**40)


def test_only_a_cast_wraps():
    assert int(ops.cast(IDS[2, 0], "int32")) == int(ops.cast(xp.array(IDS[2, 0]), "int32")) == 1
    for variable in (keras.Variable(IDS * 0, dtype="int32"), steppe.Variable(IDS * 0, "int32")):
        with pytest.raises(ValueError, match="out of range for int32"):
            variable.assign(IDS)
    for value, dtype in [(2**40, "int32"), (-1, "uint64"), (-1, "uint8"), (2**63, "int64")]:
        with pytest.raises(ValueError, match=f"{value} is out of range"):
            ops.convert_to_tensor(np.array([0, value], np.array(value).dtype), dtype)
        with pytest.raises(IndexError, match="does not fit"):
            np.asarray(ops.convert_to_tensor(xp.array(value), dtype))


def test_a_confusion_matrix_counts_past_32_bits():
    metric = keras.metrics.MeanIoU(2)
    for _ in range(3):
        metric.update_state([0, 1, 1], [0, 1, 0], sample_weight=np.full(3, 10**9))
    assert float(metric.result()) == pytest.approx(0.5)
    assert metric.total_cm.numpy().max() == 3 * 10**9


MASKED = np.ma.masked_equal([[1.0], [-999.0], [2.0], [3.0]], -999)


@WAYS_IN
def test_a_model_refuses_a_masked_array(run, request):
    model = keras.Sequential([keras.Input((1,)), layers.Identity()])
    x = list(MASKED) if "list" in request.node.name else MASKED
    with pytest.raises(ValueError, match="masked array"):
        model(ops.array(x)) if isinstance(x, list) else run(model, x)


@pytest.mark.parametrize(
    "use",
    [
        xp.asarray,
        lambda x: xp.asarray([x, x], "int32"),
        lambda x: x - xp.ones(1),
        lambda x: steppe.Variable(np.zeros((4, 1))).assign(x),
        lambda x: steppe.mcmc.sample(lambda p, x=x: -((x - p) ** 2).sum(), 0.0),
        lambda x: keras.losses.MeanSquaredError()(x, np.ones((4, 1))),
    ],
)
def test_the_engine_refuses_a_masked_array(use):
    with pytest.raises(ValueError, match="masked array"):
        use(MASKED)


def test_a_masked_array_that_hides_nothing_is_an_array():
    assert xp.asarray(np.ma.masked_equal([1, 2], 3)).tolist() == [1, 2]


LOGITS = np.random.default_rng(0).normal(1, 1, (3, 3)).astype("float32")
ACTIVATIONS = {
    "sigmoid": keras.activations.sigmoid,
    "softmax": keras.activations.softmax,
    "softmax_down": lambda x: keras.activations.softmax(x, axis=0),
    "softmax_of_all": lambda x: keras.activations.softmax(x, axis=[0, 1]),
}
LOSSES = {
    "binary": lambda p: ops.binary_crossentropy(np.eye(3), p),
    "categorical": lambda p: ops.categorical_crossentropy(np.eye(3), p),
    "categorical_down": lambda p: ops.categorical_crossentropy(np.eye(3), p, axis=0),
    "sparse": lambda p: ops.sparse_categorical_crossentropy(np.arange(3), p),
    "focal": lambda p: keras.losses.binary_focal_crossentropy(np.eye(3), p),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_cross_entropy_is_that_of_the_probabilities(activation, loss):
    probabilities = ACTIVATIONS[activation](ops.array(LOGITS))
    expected = LOSSES[loss](np.array(probabilities))
    np.testing.assert_allclose(LOSSES[loss](probabilities), expected, 1e-4)


@pytest.mark.parametrize("name", ["Batch", "Group", "Layer", "RMS"])
def test_a_float64_normalization_computes_in_float64(name):
    x = 1 + np.random.default_rng(0).standard_normal((8, 4)) * 1e-3
    options = {"groups": 1} if name == "Group" else {}
    layer = getattr(layers, f"{name}Normalization")(epsilon=1e-3, dtype="float64", **options)
    axis = 0 if name == "Batch" else 1
    centred = x if name == "RMS" else x - x.mean(axis, keepdims=True)
    expected = centred / np.sqrt(np.mean(centred**2, axis, keepdims=True) + 1e-3)
    np.testing.assert_allclose(layer(x, training=True), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("rows", [1, 3])
def test_an_export_refuses_ids_that_its_input_cannot_hold(rows, tmp_path):
    model = keras.Sequential([keras.Input((1,), dtype="int32"), layers.Embedding(9, 2)])
    model.export(tmp_path / "m.steppe", verbose=False)
    loaded, ids = steppe.load(tmp_path / "m.steppe"), np.full((rows, 1), 3)
    np.testing.assert_array_equal(loaded(ids), model(ids))
    with pytest.raises(IndexError, match="does not fit"):
        np.asarray(loaded(ids + 2**32))
