import keras
import numpy as np
import pytest

import steppe
import steppe.numpy as xp


@pytest.fixture(autouse=True)
def _checking():
    steppe.config.check_numerics = True
    yield
    steppe.config.check_numerics = False


class Root(keras.layers.Layer):
    def call(self, x):
        return keras.ops.sqrt(x)


def fit_on(value, **options):
    """The third batch holds `value`."""
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), dense, Root(name="root")], name="model")
    model.compile(keras.optimizers.SGD(0.01), "mse", **options)
    x = np.ones((4096, 1), "float32")
    x[2100] = value
    with pytest.raises(FloatingPointError) as caught:
        model.fit(x, x * 0 + 2, batch_size=1024, shuffle=False, verbose=0)
    assert np.isfinite(model.get_weights()[0]).all()
    assert int(model.optimizer.iterations) == 2
    assert caught.value.__notes__ == ["This was in epoch 1, after 2 optimizer steps."]
    return str(caught.value)


def test_it_names_the_op_the_layer_and_the_step():
    assert "step 3 of train_step, the first op to give a NaN was `sqrt` in model/root." in fit_on(
        -1
    )


def test_it_does_so_without_a_trace_too():
    assert "a NaN was `sqrt` in model/root." in fit_on(-1, run_eagerly=True)


def test_an_infinity_in_a_gradient_is_blamed_and_not_the_nan_that_follows():
    assert "an infinity was `divide` in the gradient of model/root" in fit_on(0)


def test_a_nan_in_the_data_is_said_to_be_there():
    assert "an input or a variable of float32(1024, 1) already held a NaN" in fit_on(np.nan)


@pytest.mark.parametrize(
    ("dtype", "index"), [("float16", 3), ("bfloat16", 6), ("float32", 6), ("float64", 9)]
)
def test_a_loop_says_where_it_overflowed(dtype, index):
    def square(carry, _):
        return carry * carry, carry

    with pytest.raises(FloatingPointError) as caught:
        steppe.evaluate(steppe.scan(square, xp.asarray(2, dtype), xp.zeros(20)))
    line = square.__code__.co_firstlineno + 1
    assert f"`multiply` in test_numerics.py:{line}, at index {index} of a loop" in str(caught.value)


def test_masks_and_values_that_reach_no_result_pass():
    x = xp.asarray([-1.0, 1.0])
    masked = xp.where(x > 0, x, -np.inf)
    np.testing.assert_array_equal(masked, [-np.inf, 1])
    np.testing.assert_array_equal(xp.where(x > 0, xp.log(x), 0), [0, 0])
    np.testing.assert_array_equal(steppe.cond(x[0] > 0, lambda: xp.log(x), lambda: x), x)
    with pytest.raises(
        FloatingPointError, match="a NaN was `multiply`.* an operand held an infinity"
    ):
        np.asarray(xp.where(x > 0, x, -np.inf) * (x + 1))


def test_it_can_be_turned_off():
    step = steppe.function(xp.log)
    with pytest.raises(FloatingPointError):
        step(xp.asarray([-1.0]))
    steppe.config.check_numerics = False
    assert np.isnan(step(xp.asarray([-1.0])))
