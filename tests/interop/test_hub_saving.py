"""Quantised keras-hub models give the same results from a `.keras` file and from a preset."""

import gc

import keras
import keras_hub
import numpy as np
import pytest
from hub_models import fix_weights, texts, tiny
from keras.quantizers import Int4QuantizationConfig, Int8QuantizationConfig

pytestmark = pytest.mark.filterwarnings("ignore:.*quantize", "ignore:`compile")


@pytest.fixture(autouse=True)
def quick_collections():
    """Keras collects garbage for each layer that it quantises, which goes over all modules."""
    gc.freeze()
    yield
    gc.unfreeze()


def from_a_file(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def from_a_preset(model, folder):
    model.save_to_preset(folder / "preset")
    return type(model).from_preset(str(folder / "preset"))


@pytest.mark.parametrize("reload", [from_a_file, from_a_preset])
@pytest.mark.parametrize(
    ("name", "config", "dtype"),
    [
        ("GPT2CausalLM", Int4QuantizationConfig(), "float32"),
        ("GPT2CausalLM", Int8QuantizationConfig(activation_quantizer=None), "bfloat16"),
        ("LlamaCausalLM", Int4QuantizationConfig(block_size=-1), "float32"),
        ("DistilBertTextClassifier", Int8QuantizationConfig(), "float32"),
    ],
)
def test_a_task_and_its_backbone_come_back(name, config, dtype, reload, tmp_path):
    sizes = {"dtype": dtype, "num_layers": 1}
    head = {"num_classes": 3} if "Classifier" in name else {}
    model, x = tiny(name, sizes, preprocessor=None, **head), texts(4, 6, total=6)
    model.quantize(config=config)
    for each in (model, model.backbone):
        (folder := tmp_path / type(each).__name__).mkdir()
        found, expected = np.asarray(reload(each, folder)(x)), np.asarray(each(x))
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(np.float32(found), np.float32(expected), atol=1e-5)


def test_a_preset_takes_another_dtype(tmp_path):
    backbone, x = tiny("GPT2CausalLM", preprocessor=None).backbone, texts(4, 6, total=6)
    backbone.quantize("int4")
    backbone.save_to_preset(tmp_path)
    found = keras_hub.models.Backbone.from_preset(str(tmp_path), dtype="bfloat16")(x)
    assert found.dtype.name == "bfloat16"
    np.testing.assert_allclose(np.float32(found), backbone(x), atol=0.1)


@pytest.mark.parametrize("reload", [from_a_file, from_a_preset])
@pytest.mark.parametrize("mode", [None, "int8", "int4"])
def test_a_model_with_lora_comes_back_and_takes_lora_again(mode, reload, tmp_path):
    model, x = tiny("GPT2CausalLM", {"num_layers": 1}, preprocessor=None), texts(4, 6, total=6)
    if mode:
        model.quantize(mode)
    model.backbone.enable_lora(2)
    fix_weights(model.trainable_weights)
    loaded = reload(model, tmp_path)
    assert len(loaded.trainable_weights) == len(model.trainable_weights)
    np.testing.assert_allclose(loaded(x), model(x), atol=1e-5)
    loaded.backbone.enable_lora(4)
    assert len(loaded.trainable_weights) == len(model.trainable_weights)
    np.testing.assert_allclose(loaded(x), model(x), atol=1e-5)


def test_a_preset_can_be_frozen_as_it_is_loaded(tmp_path):
    backbone = tiny("GPT2CausalLM", {"num_layers": 1}, preprocessor=None).backbone
    backbone.token_embedding.trainable = False
    backbone.save_to_preset(tmp_path)
    for trainable, count in ((True, len(backbone.weights) - 1), (False, 0)):
        loaded = keras_hub.models.Backbone.from_preset(str(tmp_path), trainable=trainable)
        assert len(loaded.trainable_weights) == count


def test_a_task_trains_on_with_its_optimizer_and_keeps_its_sampler(tmp_path):
    model, x = tiny("GPT2CausalLM", {"num_layers": 1}, preprocessor=None), texts(4, 6, total=6)
    model.backbone.enable_lora(2)
    model.compile(keras.optimizers.Adam(0.02), sampler=keras_hub.samplers.BeamSampler(3))
    model.train_on_batch(x, x["token_ids"])
    loaded = from_a_file(model, tmp_path)
    for each in (model, loaded):
        each.train_on_batch(x, x["token_ids"])
    np.testing.assert_allclose(loaded(x), model(x), atol=1e-5)
    assert loaded.sampler.num_beams == 3

    loaded.backbone.save_lora_weights(tmp_path / "tuned.lora.h5")
    base = tiny("GPT2CausalLM", {"num_layers": 1}, preprocessor=None)
    base.set_weights([w for w in model.weights if "lora" not in w.name])
    base.backbone.load_lora_weights(tmp_path / "tuned.lora.h5")
    np.testing.assert_allclose(base(x), model(x), atol=1e-5)


def test_a_task_with_an_unknown_loss_still_loads(tmp_path):
    def own_loss(labels, logits):
        return keras.ops.mean(logits)

    model, x = tiny("GPT2CausalLM", {"num_layers": 1}, preprocessor=None), texts(4, 6, total=6)
    model.compile(loss=own_loss)
    with pytest.warns(UserWarning, match="was not called as part of model loading"):
        loaded = from_a_file(model, tmp_path)
    np.testing.assert_allclose(loaded(x), model(x), atol=1e-5)


def test_a_preset_that_was_saved_in_mixed_precision(tmp_path):
    model = tiny("GPT2CausalLM", {"num_layers": 1, "dtype": "mixed_bfloat16"}, preprocessor=None)
    for found, saved in zip(from_a_preset(model, tmp_path).weights, model.weights, strict=True):
        np.testing.assert_array_equal(found, saved)


@pytest.mark.parametrize("part", [lambda task: task, lambda task: task.backbone])
def test_a_frozen_preset_can_be_unfrozen_as_it_is_loaded(part, tmp_path):
    model = part(tiny("GPT2CausalLM", {"num_layers": 1}, preprocessor=None))
    model.trainable = False
    model.save_to_preset(tmp_path)
    assert not type(model).from_preset(str(tmp_path)).trainable_weights
    loaded = type(model).from_preset(str(tmp_path), trainable=True)
    assert len(loaded.trainable_weights) == len(model.weights)


def test_a_preset_with_more_blocks_has_the_same_layer_frozen(tmp_path):
    backbone = tiny("GPT2CausalLM", {"num_layers": 1}, preprocessor=None).backbone
    backbone.layer_norm.trainable = False
    backbone.save_to_preset(tmp_path)
    loaded = type(backbone).from_preset(str(tmp_path), load_weights=False, num_layers=2)
    assert [x for x in loaded._flatten_layers() if not x.trainable] == [loaded.layer_norm]


def test_a_loaded_task_trains_new_adapters_without_being_compiled(tmp_path):
    model, x = tiny("GPT2CausalLM", {"num_layers": 1}, preprocessor=None), texts(4, 6, total=6)
    model.compile(keras.optimizers.SGD(0.5, momentum=0.9))
    model.train_on_batch(x, x["token_ids"])
    loaded = from_a_file(model, tmp_path)
    for each in (model, loaded):
        each.backbone.enable_lora(2)
    loaded.set_weights(model.get_weights())
    model.compile(keras.optimizers.SGD(0.5, momentum=0.9))
    for each in (model, loaded):
        each.fit(x, x["token_ids"], epochs=2, shuffle=False, verbose=0)
    np.testing.assert_allclose(loaded(x), model(x), atol=1e-5)
