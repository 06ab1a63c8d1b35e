"""Batches that are made in Python: their sources, and fetching them while the engine computes."""

import itertools
import threading

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from keras import callbacks
from support import X, Y, assert_close, regressor, steps_taken

from keras_steppe.src.training import stream_feed
from steppe import _engine

BATCHES = [(X[i : i + 4], Y[i : i + 4]) for i in range(0, len(X), 4)]


@pytest.fixture(autouse=True)
def overlapping(monkeypatch):
    """Every fetch counts as slow. The list is not empty while a step runs on its own thread."""
    running, run_step_while = [], _engine.run_step_while

    def noting(*arguments):
        running.append(True)
        try:
            return run_step_while(*arguments)
        finally:
            running.pop()

    monkeypatch.setattr(stream_feed, "_SLOW_FETCH_SECONDS", 0)
    monkeypatch.setattr(_engine, "run_step_while", noting)
    return running


def fitted(*data, model=None, **options):
    model = model or regressor()
    model.fit(*data, **{"shuffle": False, "verbose": 0} | options)
    return model.get_weights()


def after_steps(count):
    return fitted(X[: 4 * count], Y[: 4 * count], batch_size=4)


def after_each_batch(action):
    return callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: action(batch))


class Reiterable:
    def __init__(self, count):
        self.count = count

    def __steppe_batches__(self):
        return BATCHES, self.count


@pytest.mark.parametrize(
    "source",
    [Reiterable(11), Reiterable(None), itertools.cycle(BATCHES)],
    ids=["counted", "uncounted", "iterator"],
)
@pytest.mark.parametrize("options", [{}, {"class_weight": {1: 3.0}}])
@pytest.mark.filterwarnings("error")
def test_any_source_equals_arrays(source, options):
    steps = None if isinstance(source, Reiterable) else 11
    found = fitted(source, epochs=2, steps_per_epoch=steps, **options)
    assert_close(found, fitted(X, Y, batch_size=4, epochs=2, **options))


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, scipy.sparse.csr_array, np.asfortranarray, keras.ops.array]
)
def test_the_form_of_a_batch_does_not_matter(convert):
    assert_close(fitted((convert(x), convert(y)) for x, y in BATCHES), after_steps(11))


@pytest.mark.parametrize(
    ("listed", "overlaps"),
    [([], True), ([callbacks.TerminateOnNaN()], True), ([after_each_batch(id)], False)],
)
def test_batches_are_fetched_on_the_callers_thread_during_steps(listed, overlaps, overlapping):
    seen = []

    def generate():
        for batch in BATCHES:
            seen.append((threading.current_thread(), bool(overlapping)))
            yield batch

    assert_close(fitted(generate(), callbacks=listed), after_steps(11))
    here = threading.current_thread()
    assert seen == [(here, False)] + 10 * [(here, overlaps)]


def test_a_generator_sees_the_model_as_the_last_step_left_it():
    model, seen = regressor(), []

    def generate():
        for x, y in BATCHES:
            seen.append((steps_taken(model), model.predict(X[:1], verbose=0)))
            yield x, y

    fitted(generate(), model=model)
    by_hand, expected = regressor(), []
    for step, batch in enumerate(BATCHES):
        expected.append((step, by_hand.predict(X[:1], verbose=0)))
        by_hand.train_on_batch(*batch)
    assert_close(seen, expected)


@pytest.mark.parametrize("group", [1, 4])
def test_a_generator_may_fill_the_same_arrays_again(group):
    def generate():
        x, y = np.empty((4, 3), "float32"), np.empty((4, 2), "float32")
        for x[:], y[:] in BATCHES:
            yield x, y

    assert_close(fitted(generate(), model=regressor(steps_per_execution=group)), after_steps(11))


def test_no_batch_is_lost_between_epochs_or_calls():
    model, generator = regressor(), (batch for batch in BATCHES)
    fitted(generator, model=model, steps_per_epoch=1)
    fitted(generator, model=model, steps_per_epoch=2, epochs=2)
    stop = after_each_batch(lambda batch: setattr(model, "stop_training", batch == 1))
    stop.async_safe = True
    fitted(generator, model=model, callbacks=[stop])
    assert_close(fitted(generator, model=model, steps_per_epoch=3), after_steps(10))
    assert next(generator) is BATCHES[10]
    with pytest.warns(UserWarning, match="ran out of data after 0 steps"):
        assert_close(fitted(generator, model=model), after_steps(10))


def test_an_error_in_a_generator_comes_after_the_steps_before_it():
    def generate():
        yield from BATCHES[:3]
        raise OSError("no such file")

    model, threads = regressor(), threading.active_count()
    with pytest.raises(OSError, match="no such file"):
        fitted(generate(), model=model)
    assert_close(model.get_weights(), after_steps(3))
    assert threading.active_count() == threads


def test_ctrl_c_in_a_generator_leaves_whole_steps():
    def generate():
        yield from BATCHES[:3]
        raise KeyboardInterrupt

    model = regressor()
    with pytest.raises(KeyboardInterrupt):
        fitted(generate(), model=model)
    assert steps_taken(model) in (2, 3)
    assert_close(model.get_weights(), after_steps(steps_taken(model)))


def test_a_failed_step_keeps_the_batch_that_was_fetched_beside_it():
    model = keras.Sequential([keras.Input((), dtype="int32"), keras.layers.Embedding(5, 1)])
    ids = ((np.array([i]),) for i in (0, 9, 3))
    with pytest.raises(IndexError, match="9"):
        model.predict(ids, verbose=0)
    assert_close(model.predict(ids, verbose=0), model.get_weights()[0][3:4])


def test_a_data_set_gets_its_epoch_hooks_once_each_even_if_an_epoch_fails():
    class Dataset(keras.utils.PyDataset):
        def __len__(self):
            return 3

        def __getitem__(self, index):
            if events.count("begin") == 2 and index == 1:
                raise OSError("no such file")
            return BATCHES[index]

        def on_epoch_begin(self):
            events.append("begin")

        def on_epoch_end(self):
            events.append("end")

    events = []
    with pytest.raises(OSError, match="no such file"):
        fitted(Dataset(), epochs=3)
    assert events == 2 * ["begin", "end"]


@pytest.mark.parametrize("dtype", ["float64", ">f4", "int64"])
def test_large_batches_equal_arrays(dtype):
    x, y = (np.tile(4 * a, (1000, 1)).astype(dtype) for a in (X, Y))
    assert_close(fitted(iter([(x, y)]), steps_per_epoch=1), fitted(x, y, batch_size=len(x)))


def test_targets_beside_a_generator_are_refused():
    with pytest.raises(ValueError, match="`y` should not be passed"):
        fitted(iter(BATCHES), Y)


def test_an_image_data_generator_ends_with_its_epoch():
    from keras.src.legacy.preprocessing.image import ImageDataGenerator

    batches = ImageDataGenerator().flow(np.ones((5, 2, 2, 1)), batch_size=2)
    assert keras.Sequential([keras.layers.Flatten()]).predict(batches, verbose=0).shape == (5, 4)
