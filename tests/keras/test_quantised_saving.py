"""A quantised model comes back from its file as it was, wherever its layers were made."""

import pickle

import keras
import numpy as np
import pytest
from keras import layers
from keras.quantizers import GPTQConfig, Int4QuantizationConfig, Int8QuantizationConfig

IDS = np.random.default_rng(0).integers(0, 30, (3, 5), "int32")
CONFIGS = {
    "int8": Int8QuantizationConfig,
    "int8 weights only": lambda: Int8QuantizationConfig(activation_quantizer=None),
    "int4": Int4QuantizationConfig,
    "int4 in groups of 8": lambda: Int4QuantizationConfig(block_size=8),
    "int4 by channel": lambda: Int4QuantizationConfig(block_size=-1),
}

pytestmark = pytest.mark.filterwarnings("ignore:.*quantize", "ignore:GPTQ calibration")


@keras.saving.register_keras_serializable("quantised_saving")
class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.table = layers.ReversibleEmbedding(30, 16)
        self.blocks = {"all": [layers.Dense(16, "tanh"), layers.Dense(16, name="left_out")]}

    def build(self, shape):
        self.call(np.zeros((1, 1), "int32"))

    def call(self, ids):
        x = self.table(ids)
        for block in self.blocks["all"]:
            x = block(x)
        return self.table(x, reverse=True)


def functional():
    ids = keras.Input((5,), dtype="int32")
    x = layers.Embedding(30, 16)(ids)
    x = layers.MultiHeadAttention(2, 8)(x, x)
    x = keras.Sequential([layers.Dense(16, "tanh"), layers.Dense(16, name="left_out")])(x)
    return keras.Model(ids, layers.Dense(30)(x))


def saved_and_loaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


@pytest.mark.parametrize("mode", CONFIGS)
@pytest.mark.parametrize("make", [functional, Subclassed])
def test_results_are_the_same_after_loading(make, mode, tmp_path):
    model = make()
    model(IDS)
    model.quantize(config=CONFIGS[mode](), filters=lambda layer: layer.name != "left_out")
    loaded = saved_and_loaded(model, tmp_path)
    for other in (loaded, pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_allclose(other(IDS), model(IDS), atol=1e-6)


def test_training_goes_on_where_it_stopped(tmp_path):
    model = Subclassed()
    model(IDS)
    model.quantize("int4")
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.train_on_batch(IDS, IDS)
    loaded = saved_and_loaded(model, tmp_path)
    for each in (model, loaded):
        each.train_on_batch(IDS, IDS)
    np.testing.assert_allclose(loaded(IDS), model(IDS), atol=1e-6)


def test_a_calibrated_layer_inside_another(tmp_path):
    model = Subclassed()
    model(IDS)
    block = keras.Sequential([keras.Input((5, 16)), model.blocks["all"][0]])
    config = GPTQConfig(
        dataset=list(IDS),
        tokenizer=lambda ids: ids,
        num_samples=2,
        sequence_length=5,
        group_size=8,
        quantization_layer_structure={
            "pre_block_layers": [model.table],
            "sequential_blocks": [block],
        },
    )
    model.quantize("gptq", config=config, filters=lambda layer: layer is block.layers[0])
    loaded = saved_and_loaded(model, tmp_path)
    assert loaded.blocks["all"][0].quantization_mode == "gptq"
    np.testing.assert_allclose(loaded(IDS), model(IDS), atol=1e-6)


def test_a_refused_calibration_changes_no_layer():
    model = functional()
    with pytest.raises(ValueError, match="structure"):
        model.quantize("gptq", config=GPTQConfig(dataset=list(IDS), tokenizer=lambda ids: ids))
    assert not any(layer.quantization_mode for layer in model._flatten_layers())
