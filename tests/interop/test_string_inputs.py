"""Models whose first layers run on the host. Each must equal one that is given their results."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers

import steppe

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")

RNG = np.random.default_rng(0)
TEXTS = np.array([" ".join(RNG.choice(["Ab", "cé", "d!", "e"], 1 + n % 4)) for n in range(22)])
IDS, Y = RNG.choice([10, 20, 70], 22), RNG.normal(size=(22, 1))


def vectorizer(**options):
    layer = layers.TextVectorization(**options)
    layer.adapt(TEXTS)
    return layer


def head():
    keras.utils.set_random_seed(0)
    embedding = layers.Embedding(8, 3, mask_zero=True)
    model = keras.Sequential([embedding, layers.GlobalAveragePooling1D(), layers.Dense(1)])
    model.build((None, None))
    return model


def outcome(model, x, y=Y, **options):
    model.compile(keras.optimizers.SGD(0.1), "mse", **options)
    size = {} if y is None else {"batch_size": 8}
    held_out = x if y is None else (x, y)
    history = model.fit(x, y, epochs=2, validation_data=held_out, shuffle=False, verbose=0, **size)
    predictions = model.predict(x, verbose=0, **size)
    return [*history.history["loss"], *history.history["val_loss"], *predictions.ravel()]


@pytest.fixture(scope="module")
def expected():
    return outcome(head(), np.array(vectorizer()(TEXTS)))


class Subclass(keras.Model):
    def __init__(self, first):
        super().__init__()
        self.first, self.rest = first, head()

    def call(self, x):
        return self.rest(self.first(x))


def functional(first, shape=(1,)):
    x = keras.Input(shape, dtype="string")
    return keras.Model(x, head()(first(x)))


MODELS = {
    "sequential": lambda: keras.Sequential([vectorizer(), head()]),
    "functional": lambda: functional(vectorizer()),
    "subclass": lambda: Subclass(vectorizer()),
    "numpys_standardize": lambda: functional(
        vectorizer(standardize=lambda x: np.char.replace(np.char.lower(x), "!", ""))
    ),
    "tensorflows_standardize": lambda: functional(
        vectorizer(standardize=lambda x: tf.strings.regex_replace(tf.strings.lower(x), "!", "")), ()
    ),
}


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model(name, run_eagerly, expected):
    found = outcome(MODELS[name](), TEXTS, run_eagerly=run_eagerly)
    np.testing.assert_allclose(found, expected, 1e-4)


@pytest.mark.parametrize(
    "data",
    [
        lambda: (TEXTS.tolist(), Y),
        lambda: (np.char.encode(TEXTS), Y),
        lambda: (pd.Series(TEXTS), Y),
        lambda: (tf.constant(TEXTS), Y),
        lambda: (tf.data.Dataset.from_tensor_slices((TEXTS, Y)).batch(8), None),
    ],
    ids=["list", "bytes", "pandas", "tf.Tensor", "tf.data"],
)
def test_each_kind_of_input(data, expected):
    np.testing.assert_allclose(outcome(functional(vectorizer()), *data()), expected, 1e-4)


def test_a_layer_of_ones_own_on_strings_runs_on_the_host_too():
    hashed = layers.Lambda(lambda x: tf.strings.to_hash_bucket_fast(x, 8), output_shape=(1,))
    ids = tf.strings.to_hash_bucket_fast(TEXTS[:, None], 8).numpy()
    found = outcome(Subclass(hashed), TEXTS[:, None])
    np.testing.assert_allclose(found, outcome(head(), ids), 1e-4)


def test_a_layer_without_weights_that_calls_a_model_keeps_its_gradient(expected):
    inner, rest = vectorizer(), head()
    model = Subclass(layers.Lambda(lambda x: rest(inner(x)), output_shape=(1,)))
    model.rest, model.trained = layers.Identity(), rest
    np.testing.assert_allclose(outcome(model, TEXTS), expected, 1e-4)


def test_steps_are_compiled_once_and_follow_a_new_vocabulary(tmp_path):
    first = vectorizer(output_sequence_length=4)
    model = functional(first)
    outcome(model, TEXTS)
    before = steppe.config.counters().traces
    model.fit(TEXTS, Y, 8, epochs=2, verbose=0)
    assert steppe.config.counters().traces == before
    first.adapt(["e e e", "ab ab", "d"])
    direct = model.layers[-1](first(TEXTS))
    np.testing.assert_allclose(model.predict(TEXTS, 8, verbose=0), direct, 1e-5)
    model.save(tmp_path / "a.keras")
    loaded = keras.saving.load_model(tmp_path / "a.keras")
    for found in (loaded.predict(TEXTS, verbose=0), loaded(TEXTS), loaded.predict_on_batch(TEXTS)):
        np.testing.assert_allclose(found, direct, 1e-5)


@pytest.mark.filterwarnings("ignore:The structure of")
@pytest.mark.parametrize("kind", ["graph", "layer"])
def test_a_feature_space(kind):
    columns = {"text": TEXTS, "id": IDS, "y": np.float32(Y[:, 0])}
    space = keras.utils.FeatureSpace(
        {"text": "string_categorical", "id": "integer_hashed", "y": "float_discretized"},
        crosses=[("text", "y")],
        num_discretization_bins=3,
    )
    space.adapt(columns)

    def dense():
        return layers.Dense(1, kernel_initializer="zeros")

    model = keras.Sequential([space, dense()])
    if kind == "graph":
        model = keras.Model(space.get_inputs(), dense()(space.get_encoded_features()))
    reference = outcome(keras.Sequential([dense()]), np.array(space(columns)))
    np.testing.assert_allclose(outcome(model, columns), reference, 1e-4)


def test_large_ids_stay_exact_and_results_may_be_strings():
    lookup = layers.IntegerLookup(vocabulary=[2**40, 20])
    names = layers.StringLookup(vocabulary=["far", "near"], invert=True)
    x = keras.Input((), dtype="int64")
    with pytest.warns(steppe.UntracedWarning, match="cannot give strings"):
        found = keras.Model(x, names(lookup(x))).predict(
            np.array([20, 2**40, 2**40 + 1]), verbose=0
        )
    assert found.tolist() == [b"near", b"far", b"[UNK]"]


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="cannot hold nan"):
        functional(vectorizer()).predict(pd.Series(["a", np.nan]), verbose=0)
    with pytest.raises(ValueError, match="An export cannot hold"):
        functional(vectorizer()).export("unwritten.steppe")
    with pytest.raises(TypeError, match="Strings cannot become float32"):
        keras.Sequential([keras.Input((1,)), layers.Dense(1)]).predict(TEXTS, verbose=0)
