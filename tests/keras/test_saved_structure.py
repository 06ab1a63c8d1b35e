"""A loaded model has the frozen layers and the shared layers of the one that was saved."""

import json

import keras
import numpy as np
import pytest
from keras import layers

X = np.random.default_rng(0).normal(size=(3, 5, 4)).astype("float32")


@keras.saving.register_keras_serializable("saved_structure")
class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.base = layers.Dense(4, trainable=False)
        self.blocks = [layers.Dense(4), layers.BatchNormalization(), layers.Dense(4)]

    def build(self, shape):
        self.call(np.zeros((1, *shape[1:]), "float32"))

    def call(self, x):
        for layer in (self.base, *self.blocks):
            x = layer(x)
        return x


@keras.saving.register_keras_serializable("saved_structure")
class Holder(keras.Model):
    def __init__(self, inner, **options):
        super().__init__(**options)
        self.inner = inner

    def call(self, x):
        return self.inner(x)

    def get_config(self):
        return super().get_config() | {"inner": keras.saving.serialize_keras_object(self.inner)}

    @classmethod
    def from_config(cls, config):
        return cls(**config | {"inner": keras.saving.deserialize_keras_object(config["inner"])})


def functional(body):
    x = keras.Input((5, 4))
    return keras.Model(x, body(x))


def nested():
    inner = functional(lambda x: layers.Dense(4)(layers.BatchNormalization()(layers.Dense(4)(x))))
    stack = keras.Sequential([layers.Dense(4), layers.LSTM(4, return_sequences=True)])
    return functional(lambda x: layers.MultiHeadAttention(2, 2)(stack(inner(x)), x))


def trainability(model):
    parts = [*model._flatten_layers(), *model.weights]
    return [part.trainable for part in parts if not isinstance(part, layers.InputLayer)]


def saved_and_loaded(model, path):
    model.save(path)
    return keras.saving.load_model(path)


def freeze_at_random(model):
    rng = np.random.default_rng(1)
    for layer in model._flatten_layers(include_self=False):
        layer.trainable = bool(rng.random() < 0.6)
    model.trainable_weights[0].trainable = False


def unfreeze(model):
    model.trainable = True


def freeze_all(model):
    model.trainable = False


@pytest.mark.filterwarnings("ignore:The model has no trainable")
@pytest.mark.parametrize("change", [freeze_at_random, unfreeze, freeze_all])
@pytest.mark.parametrize("make", [nested, Subclassed, lambda: Holder(Subclassed())])
def test_training_goes_on_with_the_same_layers_frozen(make, change, tmp_path):
    model = make()
    model(X)
    change(model)
    model.compile("adam", "mse")
    model.train_on_batch(X, X)
    loaded = saved_and_loaded(model, tmp_path / "model.keras")
    assert trainability(loaded) == trainability(model)
    for each in (model, loaded):
        each.train_on_batch(X, X)
    np.testing.assert_allclose(loaded(X), model(X), atol=1e-6)


def test_a_legacy_file_with_frozen_layers(tmp_path):
    """It lists a layer's trainable weights first, so their order depends on what is frozen."""
    model = nested()
    model.layers[-1].query_dense.trainable = False
    loaded = saved_and_loaded(model, tmp_path / "model.h5")
    assert trainability(loaded) == trainability(model)
    np.testing.assert_allclose(loaded(X), model(X), atol=1e-6)


def test_a_plain_model_has_the_configuration_that_keras_gives():
    assert not any(key.endswith("_layers") for key in keras.saving.serialize_keras_object(nested()))


def two_towers(shared):
    left = functional(lambda x: layers.Dense(4)(shared(x)))
    right = functional(lambda x: shared(shared(layers.Dense(4)(x))))
    return functional(lambda x: left(x) * right(x))


def inside_and_before(shared):
    return functional(lambda x: functional(lambda y: shared(2 * y))(shared(x)))


def inside_and_after(shared):
    return functional(lambda x: shared(functional(lambda y: shared(2 * y))(x)))


def in_sequentials(shared):
    left, right = (keras.Sequential([layers.Dense(4), shared]) for _ in range(2))
    return functional(lambda x: shared(left(x) * right(x)))


def in_subclasses(shared):
    return Holder(functional(lambda x: Holder(two_towers(shared))(in_sequentials(shared)(x))))


def cut_from_one_graph(shared):
    x = keras.Input((5, 4))
    y = shared(x)
    return keras.Model(x, keras.Model(x, y)(x) * keras.Model(x, layers.Dense(4)(y))(x))


@pytest.mark.parametrize("part", [lambda: layers.Dense(4), lambda: functional(layers.Dense(4))])
@pytest.mark.parametrize(
    "make",
    [
        two_towers,
        inside_and_before,
        inside_and_after,
        in_sequentials,
        in_subclasses,
        cut_from_one_graph,
    ],
)
def test_a_layer_that_nested_models_share(make, part, tmp_path):
    loaded = model = make(part())
    expected = model(X)
    for _ in range(2):
        loaded = saved_and_loaded(loaded, tmp_path / "model.keras")
        assert len(loaded.weights) == len(model.weights)
        np.testing.assert_allclose(loaded(X), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_lora_in_a_subclass_inside_a_subclass(tmp_path):
    """Keras 3.16 builds the inner model only after it has made the outer one."""
    model = Holder(Subclassed())
    model(X)
    model.quantize("int4")
    (dense := model.inner.blocks[0]).enable_lora(2, 6)
    dense.lora_kernel_b.assign(np.full((2, 4), 0.1))
    loaded = saved_and_loaded(model, tmp_path / "model.keras")
    assert trainability(loaded) == trainability(model)
    np.testing.assert_allclose(loaded(X), model(X), atol=1e-6)


def edited(model, edit):
    config = json.loads(model.to_json())
    edit(config["config"])
    return keras.models.model_from_json(json.dumps(config))


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_states_follow_their_layers_when_a_configuration_is_edited():
    def edit(config):
        config["layers"][2]["config"]["name"] = "renamed"
        new = layers.Dense(4, name="new", lora_rank=3)
        config["layers"].insert(1, keras.saving.serialize_keras_object(new))

    stack = [layers.Dense(4), layers.Dense(4), layers.Bidirectional(layers.LSTM(2))]
    model = keras.Sequential([keras.Input((5, 4)), *stack])
    stack[0].quantize("int8")
    stack[0].enable_lora(2)
    stack[1].trainable = stack[2].forward_layer.cell.trainable = False
    new, *others = edited(model, edit).layers
    assert [trainability(x) for x in others] == [trainability(x) for x in stack]
    assert [x.quantization_mode for x in (new, *others)] == [None, "int8", None, None]
    assert [v.name for v in new.trainable_weights] == ["bias", "lora_kernel_a", "lora_kernel_b"]


@pytest.mark.parametrize("trainable", [True, False])
@pytest.mark.parametrize("wrap", [functional, lambda x: keras.Sequential([keras.Input((5, 4)), x])])
def test_an_edited_trainable_setting_decides(wrap, trainable):
    def edit(config):
        wrapper = config["layers"][1]["config"]
        wrapper["trainable"] = wrapper["layer"]["config"]["trainable"] = trainable

    model = wrap(layers.TimeDistributed(layers.Dense(4)))
    model.layers[-1].trainable = not trainable
    assert set(trainability(edited(model, edit).layers[-1])) == {trainable}


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_kernel_with_lora_that_was_unfrozen(name, tmp_path):
    model = nested()
    model.layers[-1].query_dense.enable_lora(2)
    model.layers[1].layers[1].enable_lora(2)
    unfreeze(model)
    assert trainability(saved_and_loaded(model, tmp_path / name)) == trainability(model)


@pytest.mark.parametrize("wrap", [lambda x: x, keras.optimizers.LossScaleOptimizer])
def test_inner_layers_can_be_unfrozen_after_loading(wrap, tmp_path):
    class Rate(keras.optimizers.schedules.ExponentialDecay):
        pass

    model = nested()
    model.layers[-1].query_dense.trainable = False
    model.compile(wrap(keras.optimizers.Adam(Rate(0.1, 1, 0.5))), "mse")
    model.train_on_batch(X, X)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Rate": Rate})
    for each in (model, loaded):
        unfreeze(each)
    model.compile(wrap(keras.optimizers.Adam(Rate(0.1, 1, 0.5))), "mse")
    for each in (model, loaded):
        each.train_on_batch(X, X)
    np.testing.assert_allclose(loaded(X), model(X), atol=1e-6)
