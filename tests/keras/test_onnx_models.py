"""Keras models in ONNX Runtime: the survey, the recurrent twins, and their operators."""

import random
from functools import partial

import keras
import numpy as np
import pytest
from keras import layers, ops
from onnx.inliner import inline_local_functions
from onnx.reference import ReferenceEvaluator

from bench.twins.rows import recurrent
from bench.workloads import survey
from onnx_runs import OnnxFile, normal


@pytest.fixture
def export(tmp_path):
    def export(model, **options):
        model.export(tmp_path / "model.onnx", format="onnx", verbose=False, **options)
        return OnnxFile(tmp_path / "model.onnx")

    return export


def stack(shape, *parts, dtype="float32"):
    return with_random_weights(keras.Sequential([keras.Input(shape, dtype=dtype), *parts]))


def with_random_weights(model):
    """Zero biases and unit scales would hide mistakes."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.dtype == "float32":
            weight.assign(weight + rng.uniform(-0.1, 0.1, weight.shape))
    return model


def assert_serves(exported, model, *shapes):
    for shape in shapes:
        exported.assert_matches(model, normal(*shape))


# These families write the batch size, or the length, into their code. Each of their models is then
# exported for two batch sizes, or comes with three sizes among the seeds.
FIXED_BATCH = ("point_cloud", "experts", "decoding")
OWN_BATCH = ("graph", "physics_informed")
ANY_LENGTH = ("recurrent", "attention", "audio", "state_space", "one_sequence")


@pytest.mark.parametrize("seed", range(3 * len(survey.FAMILIES)))
def test_the_survey(export, seed):
    family = survey.FAMILIES[seed % len(survey.FAMILIES)]
    name, drawn = family.__name__, [survey.draw(seed)]
    if name in FIXED_BATCH:
        drawn.append(family(random.Random(seed), 35, 16))
    for each in drawn:
        batch = each.batch if name in FIXED_BATCH + OWN_BATCH else None
        first, *rest = each.shape
        inputs = keras.Input((None if name in ANY_LENGTH else first, *rest), batch)
        model = keras.Model(inputs, layers.Dense(10)(each.body(inputs)))
        other = first // 2 + 1 if name in ANY_LENGTH else first
        shapes = [(batch, first)] if batch else [(min(each.batch, 8) + 1, first), (1, other)]
        assert_serves(export(model), model, *((*shape, *rest) for shape in shapes))


TWINS = {f"{each.row} {twin.name}": twin for each in recurrent.COMPARISONS for twin in each.twins}


@pytest.mark.parametrize("name", TWINS)
def test_the_recurrent_twins(export, monkeypatch, name):
    def keep(model, data=None):
        made.append((model, data))

    made = []
    monkeypatch.setattr(recurrent, "lstm", partial(recurrent.lstm, batch=5, steps=9))
    monkeypatch.setattr(recurrent, "fitting", keep)
    monkeypatch.setattr(recurrent, "with_fixed_weights", keep)
    TWINS[name].prepare()
    ((model, data),) = made
    model, x = with_random_weights(model), data["x"] if data else normal(5, 9, 40)
    # Keras itself unrolls only a fixed number of steps.
    for lengths in [[9], [4]] if "unroll" in name else [[9, 4, 1]]:
        shape = (None, None if len(lengths) > 1 else lengths[0], 40)
        inputs = outputs = keras.Input(shape[1:])
        for layer in model.layers:
            outputs = layer(outputs)
        exported = export(served := keras.Model(inputs, outputs))
        assert "If" not in exported.ops
        for batch, length in zip((5, 1, 3), lengths * 2, strict=False):
            exported.assert_matches(served, x[:batch, :length])


CELLS = {
    "LSTM": layers.LSTM,
    "GRU": layers.GRU,
    "GRU, reset before": partial(layers.GRU, reset_after=False),
    "RNN": layers.SimpleRNN,
    "LSTM of one's own": lambda units, **options: layers.RNN(
        recurrent.OwnLstmCell(units), **options
    ),
    "Loop": lambda n, **options: layers.RNN([layers.GRUCell(3), layers.LSTMCell(n)], **options),
}


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_recurrent_options(export, cell, is_masked):
    inputs = keras.Input((None, 3))
    x = layers.Masking()(inputs) if is_masked else inputs
    make = partial(CELLS[cell], 4, return_sequences=True, return_state=True)
    forwards, backwards = make(), make(go_backwards=True)
    outputs = [*forwards(x), *backwards(x)]
    if cell in ("LSTM", "GRU", "RNN"):
        outputs += layers.Bidirectional(make())(x)
        mask = ops.any(ops.not_equal(inputs, 0), -1) if is_masked else None
        outputs += [CELLS[cell](4)(outputs[0], initial_state=forwards(x)[1:], mask=mask)]
    model = with_random_weights(keras.Model(inputs, keras.tree.flatten(outputs)))
    exported = export(model)
    wanted = cell.split()[0].strip(",")
    assert exported.ops.keys() & {"LSTM", "GRU", "RNN", "Loop", "If"} == {wanted}
    for shape in [(1, 1), (4, 11), (2, 40)]:
        x = normal(*shape, 3)
        x[normal(*shape) > 0.3], x[1:2] = 0, 0
        exported.assert_matches(model, x)


# The input's shape, the layers, and the operators that do all of their arithmetic.
LAYERS = {
    "CNN": (
        (None, None, 3),
        lambda: [
            layers.Conv2D(8, 3, 2, "same"),
            layers.BatchNormalization(),
            layers.ReLU(),
            layers.MaxPooling2D(3, 2, "same"),
            layers.SeparableConv2D(6, 3, padding="same", depth_multiplier=2, activation="relu6"),
            layers.AveragePooling2D(2, padding="same"),
            layers.Conv2D(4, 3, padding="same", dilation_rate=2, groups=2, activation="leaky_relu"),
            layers.Conv2DTranspose(2, 3, 2),
            layers.GlobalAveragePooling2D(),
        ],
        "Conv ConvTranspose BatchNormalization Relu Clip LeakyRelu MaxPool AveragePool ReduceMean",
    ),
    "channels first": (
        (3, None),
        lambda: [
            layers.Conv1D(4, 3, padding="same", data_format="channels_first", use_bias=False),
            layers.BatchNormalization(axis=1),
            layers.AveragePooling1D(2, data_format="channels_first"),
        ],
        "Conv BatchNormalization AveragePool",
    ),
    "volumes": (
        (None, 5, 4, 2),
        lambda: [layers.Conv3D(3, 2), layers.MaxPooling3D(2)],
        "Conv MaxPool",
    ),
    "norms": (
        (None, 4, 6),
        lambda: [
            layers.LayerNormalization(),
            layers.Activation("gelu"),
            layers.LayerNormalization(axis=(2, 3), center=False),
            layers.Activation(partial(ops.gelu, approximate=True)),
            *map(layers.Activation, ["elu", "softplus", "hard_sigmoid"]),
            layers.Softmax(2),
            layers.Activation("log_softmax"),
        ],
        "LayerNormalization Gelu Elu Softplus HardSigmoid Softmax LogSoftmax",
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_become_their_own_operators(export, name):
    shape, parts, wanted = LAYERS[name]
    exported = export(model := stack(shape, *parts()))
    assert exported.ops.keys() - {"Transpose", "Squeeze", "Reshape"} == set(wanted.split())
    for batch, first in [(1, 3), (2, 16), (3, 37)]:
        lengths = iter([first, first + 5])
        assert_serves(exported, model, (batch, *(n or next(lengths) for n in shape)))


def test_group_and_rms_norms_become_operators(export):
    parts = [layers.GroupNormalization(2), layers.GroupNormalization(-1, center=False)]
    model = stack((None, None, 4), *parts, layers.RMSNormalization())
    for opset, count in [(21, 0), (23, 1)]:
        exported = export(model, opset_version=opset)
        assert (exported.ops["InstanceNormalization"], exported.ops["RMSNormalization"]) == (
            2,
            count,
        )
        assert_serves(exported, model, (1, 3, 3, 4), (3, 5, 9, 4))


class ClassToken(layers.Layer):
    def call(self, x):
        return ops.concatenate([ops.tile(x[:1, :1], (ops.shape(x)[0], 1, 1)), x], 1)


@pytest.mark.parametrize("mode", ["reflect", "symmetric"])
def test_tiles_and_mirrored_edges_need_no_branch(export, mode):
    padding = layers.Lambda(partial(ops.pad, pad_width=[(0, 0), (30, 9), (0, 0)], mode=mode))
    exported = export(model := stack((None, 2), padding, ClassToken()))
    assert "If" not in exported.ops
    assert_serves(exported, model, (1, 1, 2), (3, 2, 2), (2, 11, 2), (1, 50, 2))


def test_a_sequential_model_without_an_input_takes_any_batch(export):
    model = keras.Sequential([layers.LSTM(3)])
    model(normal(4, 5, 2))
    assert_serves(export(model), model, (1, 5, 2), (3, 5, 2))


def u_net(x):
    near = layers.Conv2D(4, 3, padding="same")(x)
    far = layers.Conv2D(4, 3, padding="same")(layers.MaxPooling2D(4)(near))
    far = layers.UpSampling2D(interpolation="bilinear")(
        layers.Conv2DTranspose(4, 3, 2, "same")(far)
    )
    return layers.Conv2D(1, 1)(layers.Concatenate()([near, far]))


def video(x):
    for layer in [layers.Conv2D(3, 3), layers.MaxPooling2D()]:
        x = layers.TimeDistributed(layer)(x)
    return layers.ConvLSTM2D(2, 2, go_backwards=True)(x)


def sparse_windows(x):
    x = layers.Conv1D(3, 2, padding="causal", dilation_rate=8)(x)
    x = layers.Conv1DTranspose(2, 4, 3, "same")(layers.Conv1D(3, 2, 3, "same")(x))
    return layers.AveragePooling1D(2, 4, "same")(x)


def fixed_sizes(x):
    resized = [layers.Resizing(5, 14, how)(x) for how in ("bilinear", "bicubic", "nearest")]
    return [*resized, ops.adaptive_average_pool(x, (3, 3)), ops.adaptive_max_pool(x, (1, 2))]


def in_float64(x):
    x = layers.Conv1D(3, 3, 2, "same", dtype="float64")(x)
    x = layers.MaxPooling1D(padding="same", dtype="float64")(x)
    return layers.GRU(2, dtype="float64")(x)


# A body, its input's shape, and the shapes to try.
OTHERS = [
    (u_net, (None, None, 3), [(1, 4, 4, 3), (2, 20, 12, 3)]),
    (video, (None, 8, 8, 2), [(1, 1, 8, 8, 2), (2, 5, 8, 8, 2)]),
    (sparse_windows, (None, 2), [(2, length, 2) for length in (1, 9, 10, 11, 100)]),
    (fixed_sizes, (None, None, 3), [(1, 5, 14, 3), (2, 33, 6, 3), (1, 2, 51, 3)]),
    (in_float64, (None, 2), [(1, 1, 2), (3, 9, 2), (2, 12, 2)]),
]


@pytest.mark.parametrize(("body", "shape", "shapes"), OTHERS, ids=[x[0].__name__ for x in OTHERS])
def test_other_models(export, body, shape, shapes):
    inputs = keras.Input(shape)
    model = with_random_weights(keras.Model(inputs, body(inputs)))
    assert_serves(export(model), model, *shapes)


@pytest.mark.parametrize("policy", ["mixed_float16", "bfloat16"])
def test_16_bit_floats(export, policy):
    kinds = [partial(layers.Conv1D, 4, 2), layers.LayerNormalization, partial(layers.GRU, 4)]
    parts = [kind(dtype=policy) for kind in kinds]
    model = stack((None, 3), *parts, layers.Dense(2, dtype="float32"))
    export(model).assert_matches(model, normal(2, 7, 3), tolerance=0.03)


class Positions(layers.Layer):
    def build(self, shape):
        self.table = self.add_weight((40, shape[-1]))

    def compute_output_shape(self, shape):
        return shape

    def call(self, x):
        return x + ops.slice(self.table, (0, 0), (ops.shape(x)[1], x.shape[-1]))


def transformer():
    ids = keras.Input((None,), dtype="int32", name="token_ids")
    mask = keras.Input((None,), dtype="int32", name="padding_mask")
    h = Positions()(layers.Embedding(50, 32)(ids))
    for _ in range(2):
        x = layers.LayerNormalization()(h)
        h += layers.MultiHeadAttention(4, 8)(
            x, x, attention_mask=mask[:, None], use_causal_mask=True
        )
        h += layers.Dense(32)(layers.Dense(256, "gelu")(layers.LayerNormalization()(h)))
    outputs = {"logits": layers.Dense(50)(h), "pooled": h[:, 0]}
    return with_random_weights(keras.Model({"token_ids": ids, "padding_mask": mask}, outputs))


def assert_serves_texts(exported, model, **options):
    for shape in [(1, 1), (3, 17), (2, 40)]:
        ids = np.random.default_rng(0).integers(50, size=shape, dtype="int32")
        texts = {"token_ids": ids, "padding_mask": (ids > 9).astype("int32")}
        exported.assert_matches(model, {name: texts[name] for name in exported.inputs}, **options)


def test_a_transformer(export):
    exported = export(model := transformer())
    assert exported.inputs.keys() == {"token_ids", "padding_mask"}
    assert {shape[0] for shape in exported.inputs.values()} == {"batch"}
    assert sorted(exported.outputs) == ["logits", "pooled"]
    counts = [exported.ops[op] for op in ("LayerNormalization", "Softmax", "Gelu", "If", "Exp")]
    assert counts == [4, 2, 2, 0, 0]
    assert_serves_texts(exported, model)


@pytest.mark.parametrize("mode", ["int8", "int4"])
def test_quantised_products(export, mode):
    model = stack((None, 300), layers.EinsumDense("abc,cde->abde", (None, 4, 384)))
    size = export(model).model.ByteSize()
    model.quantize(mode)
    exported = export(model)
    assert exported.model.ByteSize() < 0.3 * size
    assert exported.ops["MatMulInteger"] + exported.ops["MatMulNBits"] == 1
    assert exported.ops["QuantizeLinear"] == exported.ops["MatMulInteger"]
    assert_serves(exported, model, (1, 1, 300), (2, 3, 300))
    # What a runtime without ONNX Runtime's own operators makes of it.
    x = {next(iter(exported.inputs)): normal(2, 3, 300)}
    (found,) = ReferenceEvaluator(inline_local_functions(exported.model)).run(None, x)
    np.testing.assert_allclose(found, model(*x.values()), atol=1e-4)


class UntilSmall(layers.Layer):
    def build(self, shape):
        self.dense = layers.Dense(shape[-1], "tanh")
        self.dense.build(shape)

    def call(self, x):
        return ops.while_loop(lambda h: ops.max(h) > 0.3, lambda h: self.dense(h) / 2, x, 9)


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_int4_weights_stay_packed_in_a_loop(export):
    (model := stack((256,), UntilSmall())).quantize("int4")
    exported = export(model)
    assert (exported.ops["Loop"], exported.ops["MatMul"]) == (1, 0)
    assert_serves(exported, model, (1, 256), (3, 256))


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_a_quantised_transformer(export):
    (model := transformer()).quantize("int4")
    exported = export(model)
    assert exported.ops["MatMulInteger"] + exported.ops["MatMulNBits"] == 13
    # Keras 3.15 rounds the inputs too, and a last bit can tip that.
    assert_serves_texts(exported, model, tolerance=0.1 if exported.ops["MatMulInteger"] else 1e-4)


def test_kerass_arguments_and_names(tmp_path, capsys):
    a, b = keras.Input((None, 2), name="a"), keras.Input((2,), name="b")
    heads = [layers.GRU(2, name="last")(a, initial_state=b), layers.Dense(1, name="head")(b)]
    model, path = keras.Model([a, b], heads), tmp_path / "model.onnx"
    model.export(path)
    assert f"Saved artifact at '{path}'" in capsys.readouterr().out
    exported = OnnxFile(path)
    assert exported.inputs == {"a": ["batch", "a_dim_1", 2], "b": ["batch", 2]}
    assert exported.outputs == ["last", "head"]
    specs = [keras.InputSpec("float32", (None, 5, 2), name="x"), ops.ones((3, 2))]
    model.export(str(path), "onnx", False, [specs], opset_version=18)
    assert capsys.readouterr().out == ""
    exported = OnnxFile(path)
    assert list(exported.inputs.items()) == [("x", ["batch", 5, 2]), ("input_1", ["batch", 2])]
    exported.assert_matches(model, [normal(3, 5, 2), normal(3, 2)])


def test_a_refusal_names_the_layer(export, tmp_path):
    solving = layers.Lambda(ops.linalg.inv, name="inverse")
    with pytest.raises(ValueError, match=r"solve \(in \S*inverse\)"):
        export(stack((3, 3), solving))
    stateful = layers.LSTM(2, stateful=True, name="memory")
    with pytest.raises(ValueError, match=r"memory\).*initial_state"):
        export(keras.Sequential([keras.Input(batch_shape=(2, 3, 1)), stateful]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", ["litert", "tf_saved_model", None])
def test_other_formats_name_the_route_that_works(tmp_path, format):
    with pytest.raises(ValueError, match=r"model\.save.*KERAS_BACKEND=tensorflow"):
        stack((2,), layers.Dense(1)).export(tmp_path / "model", format)
