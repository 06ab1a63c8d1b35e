"""Layers that keep state, draw random numbers or change their weights' form, in traced steps."""

import keras
import numpy as np
import pytest
from keras import layers, ops
from reference_cases.common import classes_of, normal, uniform, with_fixed_weights
from support import X, Y, assert_close, regressor, work_of

IMAGES = 255 * uniform(4, 12, 10, 3)
OPTIONS = {
    "CenterCrop": {"height": 6, "width": 14},
    "RandomCrop": {"height": 6, "width": 5},
    "Resizing": {"height": 7, "width": 7, "crop_to_aspect_ratio": True},
    "RandomTranslation": {"height_factor": 0.3, "width_factor": 0.3},
    "RandomZoom": {"height_factor": 0.3},
    "RandomShear": {"x_factor": 0.3},
    "RandomColorJitter": {"brightness_factor": 0.3, "saturation_factor": 0.3, "hue_factor": 0.3},
    "RandomPosterization": {"factor": 3},
    "Solarization": {"addition_factor": 0.3, "threshold_factor": 0.5},
    "AugMix": {"num_chains": 1, "chain_depth": 1},
    "RandAugment": {"num_ops": 1},
} | {
    f"Random{name}": {"factor": 0.4}
    for name in "Brightness ColorDegeneration Contrast Hue Rotation Saturation Sharpness".split()
}
IMAGE_LAYERS = [
    name
    for name, kind in classes_of(layers, layers.Layer).items()
    if "image_preprocessing" in kind.__module__ and name != "MaxNumBoundingBoxes"
]


class Recorder(keras.Model):
    """Keeps the last batch that its layer gave."""

    def __init__(self, layer, shape):
        super().__init__()
        self.layer = layer
        self.seen = self.add_weight(shape, "zeros", trainable=False)
        self.gain = self.add_weight((), "ones")

    def call(self, x, training=False):
        x = self.layer(x, training=training)
        self.seen.assign(x)
        return self.gain * ops.mean(x, (1, 2, 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IMAGE_LAYERS)
def test_an_image_layer_does_in_a_traced_step_what_it_does_alone(name, monkeypatch):
    # In Keras 3.15, AugMix picks its ops in Python.
    monkeypatch.setattr("random.choice", lambda choices: choices[0])

    def make():
        keras.utils.set_random_seed(1)
        return getattr(layers, name)(**OPTIONS.get(name, {}))

    alone = make()
    expected = [np.asarray(alone(IMAGES, training=True)) for _ in range(3)]
    model = Recorder(make(), expected[0].shape)
    model.compile("adam", "mse")
    for batch in expected:
        work = work_of(lambda: model.train_on_batch(IMAGES, np.zeros(len(IMAGES))))
        assert_close(model.seen, batch)
    assert (work["traces"], work["programs_run"]) == (0, 1)


def test_equalization_spreads_the_levels_evenly():
    levels = np.float32([10, 10, 20, 30, 200, 200]).reshape(1, 2, 3, 1)
    assert ops.ravel(layers.Equalization()(levels)).tolist() == [0, 0, 64, 128, 255, 255]


@pytest.mark.parametrize("kind", [layers.LSTM, layers.GRU])
def test_a_stateful_layer_carries_on_across_batches_until_reset(kind):
    x = normal(2, 6, 3)
    whole, stateful = (kind(4, return_sequences=True, stateful=on) for on in (False, True))
    model = keras.Sequential([keras.Input(batch_shape=(2, 3, 3)), stateful])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    whole.build(x.shape)
    whole.set_weights(stateful.get_weights())
    expected = np.asarray(whole(x))

    halves = np.concatenate([x[:, :3], x[:, 3:]])
    assert_close(model.predict(halves, 2, verbose=0)[2:], expected[:, 3:])
    stateful.reset_state()
    model.fit(halves, np.zeros((4, 3, 4)), 2, shuffle=False, verbose=0)
    assert_close(stateful.states[0], expected[:, -1])


def test_lora_after_a_fit_trains_only_its_factors(tmp_path):
    model = regressor("adam")
    model.fit(X, Y, verbose=0)
    before = model.evaluate(X, Y, verbose=0)
    kernels = [layer.kernel for layer in model.layers]
    frozen = [kernel.numpy() for kernel in kernels]
    for layer in model.layers:
        layer.enable_lora(2)
        layer.bias.trainable = False
    model.compile(keras.optimizers.Adam(0.02), "mse")
    model.fit(X, Y, epochs=20, verbose=0)
    assert model.evaluate(X, Y, verbose=0) < 0.9 * before
    assert_close(kernels, frozen)

    model.save_weights(tmp_path / "merged.weights.h5")
    merged = keras.Sequential([keras.Input((3,)), layers.Dense(5, "tanh"), layers.Dense(2)])
    merged.compile("adam", "mse")
    with pytest.warns(UserWarning, match="optimizer"):
        merged.load_weights(tmp_path / "merged.weights.h5")
    assert_close(merged.predict(X, verbose=0), model.predict(X, verbose=0))


@pytest.mark.filterwarnings("ignore:Layer InputLayer does not have")
@pytest.mark.parametrize(("mode", "error"), [("int8", 0.02), ("int4", 0.3)])
def test_a_model_that_has_predicted_can_be_quantised(mode, error):
    stack = [layers.Embedding(9, 8), layers.EinsumDense("abc,cd->abd", (5, 6)), layers.Dense(4)]
    model = with_fixed_weights(keras.Sequential([keras.Input((5,), dtype="int32"), *stack]))
    tokens = np.arange(20).reshape(4, 5) % 9
    exact = model.predict(tokens, verbose=0)
    model.quantize(mode)
    found = model.predict(tokens, verbose=0)
    assert 0 < np.abs(found - exact).max() < error * np.abs(exact).max()
    assert_close(found, model(tokens))


def test_synchronized_batch_normalization_on_one_device_is_the_plain_one():
    layer = layers.BatchNormalization(momentum=0.5, synchronized=True)
    assert layers.BatchNormalization.from_config(layer.get_config()).synchronized
    plain = layers.BatchNormalization(momentum=0.5)
    assert not plain.synchronized
    assert_close(layer(X, training=True), plain(X, training=True))
    assert_close(layer.get_weights(), plain.get_weights())
