"""A loaded model has the frozen layers and the shared layers of the one that was saved."""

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
