"""The mixed policies, loss scaling, and optimizer options inside one compiled step."""

import keras
import ml_dtypes
import numpy as np
import pytest
from keras import layers
from reference_cases import CASES
from reference_cases.common import integers, normal, with_fixed_weights
from reference_cases.optimizers import OPTIMIZERS
from support import X, Y, regressor, work_of

POLICIES = ["mixed_bfloat16", "mixed_float16"]
LAYER_CASES = [
    name
    for name in CASES
    if name.startswith(("layers/", "attention/"))
    and not name.startswith(("layers/activation_", "attention/op"))
]


@pytest.fixture(autouse=True)
def _float32_afterwards():
    yield
    keras.config.set_dtype_policy("float32")


def compute_dtype(policy):
    return np.dtype(keras.DTypePolicy(policy).compute_dtype)


def assert_within_rounding(found, expected, policy):
    """As one vector, to eight roundings of the policy's 16-bit type."""
    found, expected = (
        np.concatenate([np.ravel(x).astype(float) for x in keras.tree.flatten(nest)])
        for nest in (found, expected)
    )
    limit = 4 * float(ml_dtypes.finfo(compute_dtype(policy)).eps)
    assert np.linalg.norm(found - expected) <= limit * np.linalg.norm(expected)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("name", LAYER_CASES)
def test_a_layer_gives_16_bit_results_and_float32_gradients(name, policy):
    expected = CASES[name]()
    keras.config.set_dtype_policy(policy)
    found = CASES[name]()
    assert {y.dtype for y in keras.tree.flatten(found["results"])} == {compute_dtype(policy)}
    assert {g.dtype.name for g in found["gradients"]} == {"float32"}
    for part in ("results", "gradients"):
        assert_within_rounding(found[part], expected[part], policy)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "name", ["Dropout", "SpatialDropout1D", "AlphaDropout", "GaussianNoise", "GaussianDropout"]
)
def test_a_noise_layer_gives_16_bit_results(name, policy):
    x = keras.ops.cast(normal(4, 5, 6), compute_dtype(policy))
    y = getattr(layers, name)(0.5, dtype=policy)(x, training=True)
    assert y.dtype == x.dtype
    assert np.isfinite(y.numpy()).all()
    assert not np.array_equal(y, x)


def sequence_model(dropout):
    tokens = keras.Input((6,), dtype="int32")
    h = layers.Embedding(9, 8, mask_zero=True)(tokens)
    h = layers.LayerNormalization()(h + layers.MultiHeadAttention(2, 4, dropout=dropout)(h, h))
    noise = {"dropout": dropout, "recurrent_dropout": dropout}
    h = layers.Bidirectional(layers.LSTM(5, return_sequences=True, **noise))(h)
    h = layers.BatchNormalization()(layers.GRU(5, **noise)(layers.Dropout(dropout)(h)))
    model = with_fixed_weights(keras.Model(tokens, layers.Dense(3, "softmax")(h)))
    model.compile(keras.optimizers.SGD(0.02), "sparse_categorical_crossentropy")
    return model


def losses_of(model):
    ids = integers(9, 16, 6)
    return model.fit(ids, ids[:, 0] % 3, epochs=8, shuffle=False, verbose=0).history["loss"]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_training_follows_float32(policy, dropout):
    expected = losses_of(sequence_model(dropout))
    keras.config.set_dtype_policy(policy)
    keras.utils.set_random_seed(0)
    model = sequence_model(dropout)
    assert_within_rounding(losses_of(model), expected, policy)
    assert {weight.dtype for weight in model.weights} == {"float32"}
    scales_loss = isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert scales_loss == (policy == "mixed_float16")


@pytest.mark.parametrize("policy", POLICIES)
def test_a_stateful_layer_keeps_its_state_between_calls(policy):
    def outputs():
        stack = [keras.Input((3, 2), batch_size=4), layers.LSTM(3, stateful=True)]
        return with_fixed_weights(keras.Sequential(stack)).predict(normal(12, 3, 2), 4, verbose=0)

    expected = outputs()
    keras.config.set_dtype_policy(policy)
    assert_within_rounding(outputs(), expected, policy)


def test_an_overflow_skips_the_step_and_lowers_the_scale_in_the_same_program():
    keras.config.set_dtype_policy("mixed_float16")
    inner = keras.optimizers.Adam(0.01)
    model = regressor(keras.optimizers.LossScaleOptimizer(inner, 1024.0, dynamic_growth_steps=4))
    step = model.make_train_function()

    def state():
        return [variable.numpy() for variable in [*model.weights, *inner.variables]]

    def scale_after(targets):
        work = work_of(lambda: step((X, targets)))
        assert (work["traces"], work["programs_compiled"], work["programs_run"]) == (0, 0, 1)
        return float(model.optimizer.dynamic_scale.numpy())

    for _ in range(3):
        step((X, Y))
    before = state()
    # These errors fit in float16 until they are scaled.
    assert [scale_after(1e4 * Y) for _ in range(2)] == [512, 256]
    np.testing.assert_equal(state(), before)
    assert [scale_after(Y) for _ in range(4)] == [256, 256, 256, 512]
    assert int(inner.iterations) == 7
    assert not np.array_equal(state()[0], before[0])


@pytest.mark.parametrize("policy", ["float32", *POLICIES])
@pytest.mark.parametrize(
    "options",
    ["accumulation", "nesterov", "centered", "amsgrad", "ema", "scheduled", "every_option"],
)
def test_optimizer_options_need_no_further_trace_or_program(options, policy):
    keras.config.set_dtype_policy(policy)
    model = regressor(OPTIMIZERS[options]())
    step = model.make_train_function()
    for _ in range(2):
        step((X, Y))
    before = model.get_weights()
    work = work_of(lambda: [step((X, Y)) for _ in range(8)])
    assert (work["traces"], work["programs_compiled"], work["programs_run"]) == (0, 0, 8)
    assert not np.array_equal(model.get_weights()[0], before[0])
