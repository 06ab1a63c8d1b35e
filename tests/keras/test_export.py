"""model.export(path, format="steppe")."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers
from reference_cases.common import normal
from support import assert_close

import steppe

TOKENS = np.random.default_rng(0).integers(0, 9, (11, 5), dtype="int32")


def stack(shape, *parts, dtype="float32"):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *parts])


def recurrent():
    cells = [
        layers.Bidirectional(layers.LSTM(4, return_sequences=True)),
        layers.GRU(3, dropout=0.5),
    ]
    return stack((5,), layers.Embedding(9, 4, mask_zero=True), *cells, dtype="int32"), TOKENS


def convolutional():
    model = stack(
        (9, 9, 2),
        layers.Conv2D(4, 3, padding="same", activation="gelu"),
        layers.BatchNormalization(),
        layers.MaxPooling2D(),
        layers.SeparableConv2D(4, 2),
        layers.Conv2DTranspose(4, 2, strides=2),
        layers.GroupNormalization(2),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.GlobalAveragePooling2D(),
        layers.Dropout(0.5),
        layers.Dense(3, "softmax"),
    )
    return model, normal(11, 9, 9, 2)


def attention():
    tokens = keras.Input((5,), dtype="int32")
    h = layers.Embedding(9, 8, mask_zero=True)(tokens)
    h = layers.LayerNormalization()(h + layers.MultiHeadAttention(2, 4)(h, h, use_causal_mask=True))
    return keras.Model(tokens, layers.TimeDistributed(layers.Dense(2))(h)), TOKENS


def nested():
    inputs = {
        "image": keras.Input((3,), name="image"),
        "ids": keras.Input((5,), dtype="int32", name="ids"),
    }
    h = layers.Concatenate()(
        [inputs["image"], layers.Flatten()(layers.Embedding(9, 2)(inputs["ids"]))]
    )
    outputs = {"score": layers.Dense(1)(h), "parts": [layers.Dense(2)(h), layers.Dense(3)(h)]}
    return keras.Model(inputs, outputs), {"ids": TOKENS, "image": normal(11, 3)}


def subclassed():
    class Scaled(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(2)

        def call(self, x):
            return self.dense(x) * np.sqrt(2)

    model = Scaled()
    model(normal(2, 3))
    return model, normal(11, 3)


@pytest.mark.parametrize("make", [recurrent, convolutional, attention, nested, subclassed])
def test_the_file_predicts_as_the_model_does(make, tmp_path):
    model, x = make()
    model.export(tmp_path / "model", format="steppe", verbose=False)
    loaded = steppe.load(tmp_path / "model")
    assert_close(loaded(x), model.predict(x, verbose=0))


def test_inputs_and_outputs_have_the_models_names(tmp_path):
    a, b = keras.Input((2,), name="a"), keras.Input((2,), name="b")
    model = keras.Model([a, b], [layers.Add(name="sum")([a, b]), layers.Dense(1, name="head")(a)])
    model.export(tmp_path / "model.steppe", batch_sizes=[2], metadata={"k": "v"})
    loaded = steppe.load(tmp_path / "model.steppe")
    assert [x.name for x in loaded.inputs + loaded.outputs] == ["a", "b", "sum", "head"]
    assert (loaded.batch_sizes, loaded.metadata) == ((2,), {"k": "v"})
    x = [normal(3, 2), normal(3, 2) + 1]
    assert_close(loaded(b=x[1], a=x[0]), model.predict(x, verbose=0))


def test_a_varying_length_needs_a_signature(tmp_path):
    model, path = stack((None, 2), layers.LSTM(3)), tmp_path / "model.steppe"
    with pytest.raises(ValueError, match="input_signature"):
        model.export(path)
    model.export(path, input_signature=[keras.InputSpec(shape=(None, 6, 2), dtype="float32")])
    assert_close(steppe.load(path)(normal(3, 6, 2)), model(normal(3, 6, 2)))


def test_a_stateful_layer_keeps_its_state_between_calls(tmp_path):
    model = keras.Sequential([keras.Input(batch_shape=(2, 3, 1)), layers.LSTM(4, stateful=True)])
    model.export(tmp_path / "model.steppe")
    loaded, x = steppe.load(tmp_path / "model.steppe"), normal(2, 3, 1)
    assert_close([loaded(x), loaded(x)], [model(x), model(x)])


def test_other_formats_are_still_keras_own(tmp_path):
    with pytest.raises(ValueError, match="Unrecognized format=other"):
        stack((2,), layers.Dense(1)).export(tmp_path / "model", format="other")


def test_a_file_of_version_1_still_runs():
    """It holds a recurrent and a convolutional model, a batch, and what `predict` gave."""
    loaded = steppe.load(Path(__file__).parents[1] / "data" / "keras.v1.steppe")
    x, expected = (json.loads(loaded.metadata[key]) for key in ("inputs", "predictions"))
    found = loaded({name: np.array(values) for name, values in x.items()})
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_close(found[name], np.float32(values))
