"""A model with LoRA comes back from every kind of file with the same outputs, and trains on."""

import gc
import pickle

import h5py
import keras
import numpy as np
import pytest
from keras import layers
from keras.quantizers import Int4QuantizationConfig, Int8QuantizationConfig

IDS = np.random.default_rng(0).integers(0, 30, (4, 5), "int32")
MODES = {
    "float32": None,
    "int8": Int8QuantizationConfig,
    "int4": lambda: Int4QuantizationConfig(block_size=8),
    "int4 by channel": lambda: Int4QuantizationConfig(block_size=-1),
}

pytestmark = pytest.mark.filterwarnings("ignore:.*quantize", "ignore:Skipping variable loading")


@pytest.fixture(autouse=True)
def quick_collections():
    """Keras collects garbage for each layer that it quantises, which goes over all modules."""
    gc.freeze()
    yield
    gc.unfreeze()


def make(mode, rank=2, alpha=6, quantise_first=True):
    """Has each kind of layer that takes LoRA, also inside a layer that makes its own."""
    ids = keras.Input((5,), dtype="int32")
    tied = layers.ReversibleEmbedding(30, 16)
    untied = layers.ReversibleEmbedding(30, 16, tie_weights=False)
    x = layers.Embedding(30, 16)(ids) + tied(ids) + untied(ids)
    x = layers.MultiHeadAttention(2, 8)(x, x) + layers.Conv1D(16, 3, padding="same")(x)
    x = layers.Dense(16, "tanh")(x)
    model = keras.Model(ids, tied(x, reverse=True) + untied(x, reverse=True))
    if MODES[mode] and quantise_first:
        model.quantize(config=MODES[mode]())
    if rank:
        enable_lora(model, rank, alpha)
    if MODES[mode] and not quantise_first:
        model.quantize(config=MODES[mode]())
    return model


def adaptable(model):
    return [layer for layer in model._flatten_layers() if hasattr(layer, "enable_lora")]


def enable_lora(model, rank, alpha=None):
    for layer in adaptable(model):
        layer.enable_lora(rank, alpha)


def tuned(mode, **options):
    model, rng = make(mode, **options), np.random.default_rng(1)
    for factor in second_factors(model):
        factor.assign(rng.normal(0, 0.05, factor.shape))
    return model


def second_factors(model):
    return [v for v in model.weights if v.name.startswith("lora_") and v.name.endswith("_b")]


def compiled(model):
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def assert_same_outputs(found, expected):
    np.testing.assert_allclose(found(IDS), expected(IDS), atol=2e-6)


@pytest.mark.parametrize("quantise_first", [True, False])
@pytest.mark.parametrize("mode", MODES)
def test_a_whole_model_trains_on_as_if_it_had_not_stopped(mode, quantise_first, tmp_path):
    model = compiled(tuned(mode, quantise_first=quantise_first))
    model.train_on_batch(IDS, IDS)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_same_outputs(loaded, model)
    for each in (model, loaded):
        each.train_on_batch(IDS, IDS)
    assert_same_outputs(loaded, model)


@pytest.mark.parametrize(("rank", "alpha"), [(None, None), (1, 1), (2, 6), (2, 1), (3, None)])
@pytest.mark.parametrize("mode", ["float32", "int8", "int4"])
def test_weights_load_into_any_adapters_or_none(mode, rank, alpha, tmp_path):
    model, other = tuned(mode), make(mode, rank, alpha)
    model.save_weights(tmp_path / "m.weights.h5")
    other.predict_on_batch(IDS)
    trainable = len(other.trainable_weights)
    other.load_weights(tmp_path / "m.weights.h5")
    np.testing.assert_allclose(other.predict_on_batch(IDS), model(IDS), atol=2e-6)
    assert len(other.trainable_weights) == trainable
    assert all(layer.lora_enabled == bool(rank) for layer in adaptable(other))
    assert_same_outputs(pickle.loads(pickle.dumps(other)), model)


@pytest.mark.parametrize("rank", [None, 2])
def test_sharded_weights(rank, tmp_path):
    model, other = tuned("int4"), make("int4", rank)
    model.save_weights(tmp_path / "m.weights.json", max_shard_size=3200 / 2**30)
    assert len(list(tmp_path.iterdir())) > 4
    other.load_weights(tmp_path / "m.weights.json")
    assert_same_outputs(other, model)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("mode", ["float32", "int4"])
def test_lora_can_be_enabled_once_on_a_loaded_model(mode, rank):
    model = tuned(mode)
    loaded = pickle.loads(pickle.dumps(model))
    enable_lora(loaded, rank)
    assert_same_outputs(loaded, model)
    assert len(loaded.trainable_weights) == len(model.trainable_weights)
    with pytest.raises(ValueError, match="already enabled"):
        enable_lora(loaded, rank)


def test_a_layer_that_carries_an_adapter(tmp_path):
    """That is a quantised one without LoRA, which has loaded the weights of one with it."""
    model, plain, other = tuned("int4"), make("int4", None), make("int4", None)
    model.save_weights(tmp_path / "tuned.weights.h5")
    plain.save_weights(tmp_path / "plain.weights.h5")
    for name, expected in (("tuned", model), ("plain", plain), ("tuned", model)):
        other.load_weights(tmp_path / f"{name}.weights.h5")
        np.testing.assert_allclose(other.predict_on_batch(IDS), expected(IDS), atol=2e-6)
    for each in (model, other):
        next(x for x in each.layers if type(x) is layers.Dense).activation = keras.ops.relu
    np.testing.assert_allclose(other.predict_on_batch(IDS), model(IDS), atol=2e-6)
    enable_lora(other, 3)
    assert_same_outputs(other, model)
    assert len(other.trainable_weights) == len(model.trainable_weights)


@pytest.mark.parametrize("mode", ["float32", "int4"])
def test_adapters_learn_after_loading_plain_weights(mode, tmp_path):
    plain, model = make(mode, rank=None), compiled(tuned(mode))
    plain.save_weights(tmp_path / "m.weights.h5")
    model.load_weights(tmp_path / "m.weights.h5")
    assert_same_outputs(model, plain)
    model.train_on_batch(IDS, IDS)
    assert all(np.any(factor) for factor in second_factors(model))


def test_keras_still_finds_its_merged_weights(tmp_path):
    """Without the extra groups, the file is the one that Keras writes."""
    model, other = tuned("float32"), make("float32")
    model.save_weights(tmp_path / "m.weights.h5")
    with h5py.File(tmp_path / "m.weights.h5", "r+") as file:
        file.visit((paths := []).append)
        for path in [path for path in paths if path.endswith("/unmerged_lora")]:
            del file[path]
    other.load_weights(tmp_path / "m.weights.h5")
    assert_same_outputs(other, model)
    assert not any(np.any(factor) for factor in second_factors(other))


def test_codes_are_not_taken_for_a_float_kernel(tmp_path):
    saved, other = (keras.Sequential([keras.Input((4,)), layers.Dense(3)]) for _ in range(2))
    saved.quantize("int8")
    saved.save_weights(tmp_path / "m.weights.h5")
    enable_lora(other, 2)
    with pytest.raises(ValueError, match="expected 2 variables, but received 3"):
        other.load_weights(tmp_path / "m.weights.h5")


@pytest.mark.parametrize("mode", ["float32", "int4"])
def test_checkpoints_and_backups(mode, tmp_path):
    def fit(model, *callbacks):
        model.fit(IDS, IDS, epochs=3, shuffle=False, verbose=0, callbacks=list(callbacks))

    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    whole, first, second = (compiled(tuned(mode)) for _ in range(3))
    first.set_weights(whole.get_weights())
    fit(whole, keras.callbacks.ModelCheckpoint(tmp_path / "last.keras"))
    assert_same_outputs(keras.saving.load_model(tmp_path / "last.keras"), whole)
    stop = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit(first, keras.callbacks.BackupAndRestore(tmp_path / "backup"), stop)
    fit(second, keras.callbacks.BackupAndRestore(tmp_path / "backup"))
    assert_same_outputs(second, whole)


@pytest.mark.parametrize("rank", [None, 1])
@pytest.mark.parametrize("mode", ["int8", "int4"])
def test_weights_copy_from_and_to_layers_that_carry_adapters(mode, rank, tmp_path):
    # Scales that are powers of 2 round nothing, so no int8 activation can change its code.
    model, carrier, other = tuned(mode, alpha=4), make(mode, rank, 4), make(mode, rank, 4)
    model.save_weights(tmp_path / "m.weights.h5")
    carrier.load_weights(tmp_path / "m.weights.h5")
    plain, plain_outputs = other.get_weights(), other.predict_on_batch(IDS)
    other.set_weights(carrier.get_weights())
    np.testing.assert_allclose(other.predict_on_batch(IDS), model(IDS), atol=2e-6)
    with pytest.raises(ValueError, match="weight list of length"):
        other.set_weights(plain[:-1])
    assert_same_outputs(other, model)
    other.set_weights(plain)
    np.testing.assert_allclose(other.predict_on_batch(IDS), plain_outputs, atol=2e-6)


def test_a_clone_takes_the_weights_of_a_model_in_which_one_layer_carries(tmp_path):
    """The float kernels have the shapes of two factors."""
    model, other = (
        keras.Sequential([keras.Input((5,)), *(layers.Dense(5, use_bias=False) for _ in range(4))])
        for _ in range(2)
    )
    for layer in (*model.layers[::3], *other.layers[::3]):
        layer.quantize("int8")
    model.layers[3].enable_lora(5, 10, b_initializer="random_normal")
    model.save_weights(tmp_path / "m.weights.h5")
    other.load_weights(tmp_path / "m.weights.h5")
    (clone := keras.models.clone_model(other)).set_weights(other.get_weights())
    np.testing.assert_allclose(clone(IDS), model(IDS), atol=1e-5)


def test_training_goes_on_after_loading_a_higher_rank(tmp_path):
    model, other = tuned("int4", rank=3), compiled(make("int4", 2, 4))
    model.save_weights(tmp_path / "m.weights.h5")
    other.train_on_batch(IDS, IDS)
    other.load_weights(tmp_path / "m.weights.h5")
    assert_same_outputs(other, model)
    other.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    before = [factor.numpy() for factor in second_factors(other)]
    for each in (other, loaded):
        each.train_on_batch(IDS, IDS)
        assert {layer.lora_rank for layer in adaptable(each)} == {2}
    assert not any(map(np.array_equal, before, second_factors(other)))
    np.testing.assert_allclose(loaded(IDS), other(IDS), atol=1e-5)


def test_a_subclass_with_a_weight_that_it_does_not_save(tmp_path):
    class WithGain(layers.Dense):
        def build(self, shape):
            super().build(shape)
            self.gain = self.add_weight((), "ones")

    model, other, quantised = (
        keras.Sequential([keras.Input((5,)), kind(3)])
        for kind in (WithGain, WithGain, layers.Dense)
    )
    for each in (model, other):
        each.layers[0].enable_lora(2, b_initializer="random_normal")
    model.save_weights(tmp_path / "m.weights.h5")
    other.load_weights(tmp_path / "m.weights.h5")
    assert_same_outputs(other, model)

    quantised.quantize("int8")
    quantised.layers[0].save_own_variables(store := {})
    with pytest.raises(ValueError, match="is not quantised, but its saved weights are"):
        other.layers[0].load_own_variables({key: np.asarray(x) for key, x in store.items()})
