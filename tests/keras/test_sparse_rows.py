"""A step on a large table works on the rows that were looked up, whatever lies between."""

import contextlib

import keras
import numpy as np
import pytest
from keras import ops, optimizers

import steppe

ROWS, WIDTH, BATCH, LENGTH = 40_000, 16, 4, 3
IDS = np.random.default_rng(0).integers(-9, 20, (7 * BATCH, LENGTH), dtype="int32")
TARGETS = np.linspace(-1, 1, len(IDS), dtype="float32")[:, None]


def pooled(look_up, ids):
    return ops.mean(look_up(ids), 1)


def twice(look_up, ids):
    return look_up(ids[:, 0]) * ops.sum(look_up(ids[:, 1:]), 1)


def in_a_scan(look_up, ids):
    def step(h, now):
        return ops.tanh(h * look_up(now + 1) + look_up(now)), None

    return ops.scan(step, look_up(ids[:, 0]), ops.transpose(ids))[0]


def in_a_while(look_up, ids):
    def step(i, h):
        return i + 1, ops.tanh(h + look_up(ops.take(ids, i, 1)))

    end = ids[0, 0] % 3
    return ops.while_loop(lambda i, h: i < end, step, (0, look_up(ids[:, 2])), LENGTH)[1]


def in_a_branch(look_up, ids):
    return ops.cond(ids[0, 0] > 5, lambda: pooled(look_up, ids), lambda: twice(look_up, ids))


class Reader(keras.layers.Layer):
    def __init__(self, read, **options):
        super().__init__(**options)
        self.read = read
        start = keras.initializers.RandomNormal(stddev=0.5, seed=0)
        self.table = self.add_weight((ROWS, WIDTH), start)

    def call(self, ids):
        return ops.sum(self.read(lambda some: ops.take(self.table, some, 0), ids), -1, True)

    def compute_output_shape(self, shape):
        return shape[0], 1


def model_of(read, optimizer, dtype=None):
    model = keras.Sequential([keras.Input((LENGTH,), dtype="int32"), Reader(read, dtype=dtype)])
    model.compile(optimizer, "mse", auto_scale_loss=False)
    return model


@contextlib.contextmanager
def on_the_interpreter():
    steppe.config.set_reference_mode(True)
    try:
        yield
    finally:
        steppe.config.set_reference_mode(False)


def fitted(model, rows=None):
    model.fit(IDS[:rows], TARGETS[:rows], BATCH, shuffle=False, verbose=0)
    return model.get_weights()[0]


def scaling(optimizer):
    return optimizers.LossScaleOptimizer(optimizer, 4.0)


@pytest.mark.parametrize(
    ("read", "optimizer", "dtype"),
    [
        (pooled, lambda: scaling(optimizers.SGD()), None),
        (pooled, lambda: scaling(optimizers.SGD()), "mixed_float16"),
        (pooled, optimizers.SGD, "bfloat16"),
        (twice, lambda: scaling(optimizers.Adagrad(0.1, clipnorm=0.1)), None),
        (twice, lambda: optimizers.SGD(global_clipnorm=0.1), None),
        (in_a_scan, lambda: optimizers.SGD(clipvalue=0.1), None),
        (in_a_while, optimizers.SGD, None),
        (in_a_branch, lambda: scaling(optimizers.SGD()), None),
    ],
)
def test_a_step_takes_only_its_rows(read, optimizer, dtype):
    model = model_of(read, optimizer(), dtype)
    found = fitted(model, 2 * BATCH)
    with on_the_interpreter():
        expected = fitted(model_of(read, optimizer(), dtype), 2 * BATCH)
    np.testing.assert_allclose(
        found.astype("float32"), expected.astype("float32"), atol=2e-2 if dtype else 1e-6
    )
    before = steppe.config.counters()
    model.fit(IDS[:BATCH], TARGETS[:BATCH], BATCH, verbose=0)
    assert steppe.config.counters().bytes - before.bytes < ROWS * WIDTH / 2


@pytest.mark.parametrize(("size", "is_finite"), [(1.0, True), (1e38, True), (2e38, False)])
def test_rows_that_overflow_together_are_not_finite(size, is_finite):
    @steppe.function
    def check(table, ids, weights):
        gradient = steppe.grad(lambda t: ops.sum(ops.take(t, ids, 0) * weights))(table)
        return ops.all(ops.isfinite(gradient))

    found = check(ops.zeros((ROWS, WIDTH)), ops.array([3, 7, 3]), ops.full((3, WIDTH), size))
    assert bool(found) == is_finite


def test_rows_that_are_no_gradient_keep_the_nans_of_a_divisor():
    @steppe.function
    def divided(rows, ids, divisor):
        return ops.sum(ops.segment_sum(rows, ids, ROWS) / (divisor + 1))

    divisor = np.ones((ROWS, WIDTH), "float32")
    divisor[100, 0] = np.nan
    assert np.isnan(float(divided(ops.ones((3, WIDTH)), ops.array([3, 7, 3]), ops.array(divisor))))


def test_a_bad_index_under_loss_scaling_changes_nothing():
    model = model_of(pooled, scaling(optimizers.SGD()))
    before = fitted(model)
    with pytest.raises(IndexError):
        model.train_on_batch(np.array([[0, 1, ROWS]] * BATCH, "int32"), TARGETS[:BATCH])
    np.testing.assert_array_equal(model.get_weights()[0], before)


@pytest.mark.parametrize("wrap", [lambda optimizer: optimizer, scaling])
def test_accumulated_rows_are_those_of_a_larger_batch(wrap):
    model = model_of(twice, wrap(optimizers.SGD(0.1, gradient_accumulation_steps=3)))
    whole = model_of(twice, optimizers.SGD(0.1))
    whole.fit(IDS[: 6 * BATCH], TARGETS[: 6 * BATCH], 3 * BATCH, shuffle=False, verbose=0)
    np.testing.assert_allclose(fitted(model), whole.get_weights()[0], atol=1e-6)


@pytest.mark.parametrize("distinct", [300, 2000, 8000])
@pytest.mark.parametrize("kind", [optimizers.SGD, optimizers.Adagrad])
def test_an_accumulated_update_takes_each_row_about_once(distinct, kind):
    """The three numbers of rows take its three branches."""
    ids = np.random.default_rng(0).permutation(2 * 2800 * LENGTH).reshape(-1, LENGTH) % distinct
    ids, targets = (ids * 5).astype("int32"), np.ones((len(ids), 1), "float32")
    model = model_of(pooled, kind(1.0, gradient_accumulation_steps=2, clipnorm=0.1))
    whole = model_of(pooled, kind(1.0, clipnorm=0.1))
    model.fit(ids, targets, 1400, shuffle=False, verbose=0)
    whole.fit(ids, targets, 2800, shuffle=False, verbose=0)
    np.testing.assert_allclose(model.get_weights()[0], whole.get_weights()[0], atol=1e-6)
    assert not np.any(model.optimizer._accumulated_gradients[0].numpy())
    model.train_on_batch(ids[:1400], targets[:1400])
    program = steppe.config.last_program()
    assert all(f"({2 * 1400 * LENGTH // part}, {WIDTH}) at" in program for part in (1, 4, 16))


def test_an_assigned_accumulator_is_applied_whole():
    model = model_of(pooled, optimizers.SGD(1.0, gradient_accumulation_steps=2))
    before = fitted(model, BATCH)[100].copy()
    model.optimizer._accumulated_gradients[0].assign(ops.ones((ROWS, WIDTH)))
    np.testing.assert_allclose(fitted(model)[100], before - 0.5, atol=1e-6)
    np.testing.assert_allclose(fitted(model)[100], before - 0.5, atol=1e-6)


def test_steps_with_more_rows_than_the_update_are_not_lost():
    model = model_of(pooled, optimizers.SGD(1.0, gradient_accumulation_steps=2))
    unlogged = model_of(pooled, optimizers.SGD(1.0, gradient_accumulation_steps=2))
    unlogged.optimizer.build(unlogged.trainable_weights)
    unlogged.optimizer._accumulated_gradients[0]._row_log = None
    for rows in (slice(12), slice(12, 13), slice(13, 14), slice(14, 28)):
        for each in (model, unlogged):
            each.train_on_batch(IDS[rows], TARGETS[rows])
    np.testing.assert_allclose(model.get_weights()[0], unlogged.get_weights()[0], atol=1e-6)
