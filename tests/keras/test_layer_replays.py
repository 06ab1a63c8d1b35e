"""A layer that is called outside any trace is replayed, and nobody can tell but by the time."""

import collections
import contextlib
import copy
import functools
import gc
import queue
import random
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from keras import layers, ops

import steppe
from keras_steppe.src import replays

CALLS = 6
rng = np.random.default_rng(0)
X = rng.standard_normal((4, 5), "float32")
IDS = np.array([[1, 2, 0, 0], [3, 0, 0, 0], [1, 4, 2, 3]])


@contextlib.contextmanager
def counting_layer_calls():
    """Of Keras's own `Layer.__call__`. A replay makes none."""
    calls = []

    def see(frame, event, _):
        if event == "call" and frame.f_code.co_qualname == "CallSpec.__init__":
            calls.append(frame.f_back.f_locals["self"].name)

    sys.setprofile(see)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def assert_as_plain(make, replayed=True):
    """`make()` gives a function of the call's number."""
    results = []
    for scope in (replays.switched_off(), contextlib.nullcontext()):
        keras.utils.set_random_seed(1)
        with scope:
            step = make()
            found = [step(i) for i in range(CALLS)]
            with counting_layer_calls() as calls:
                found.append(step(CALLS))
            results.append([np.array(x) for x in keras.tree.flatten(found) if x is not None])
    for plain, replay in zip(*results, strict=True):
        assert plain.dtype == replay.dtype
        np.testing.assert_allclose(replay.astype(float), plain.astype(float), rtol=1e-4, atol=1e-5)
    assert not calls if replayed else calls


class Written(layers.Layer):
    def __init__(self, fn, **attributes):
        super().__init__()
        self.fn, self.dense = fn, layers.Dense(5)
        vars(self).update(attributes)

    def build(self, shape):
        self.dense.build(shape)

    def call(self, x):
        return self.fn(self, self.dense(x))


def stateful_model():
    ids = keras.Input((4,), dtype="int32")
    h = layers.Embedding(5, 6, mask_zero=True)(ids)
    h = layers.GRU(4, return_sequences=True, dropout=0.3, recurrent_dropout=0.3)(h)
    h = layers.Dropout(0.3)(layers.BatchNormalization()(h))
    h = layers.Dense(4, "tanh", activity_regularizer="l2", kernel_regularizer="l1")(h)
    return keras.Model(ids, layers.Dense(5, "softmax")(h))


@pytest.mark.parametrize("training", [False, True])
def test_masks_seeds_averages_and_losses(training):
    def make():
        model = stateful_model()

        def step(i):
            y = model((IDS + i) % 5, training=training)
            return y, y._keras_mask, model.losses, model.get_weights()

        return step

    assert_as_plain(make)


def test_a_training_loop():
    def make():
        model, optimizer = stateful_model(), keras.optimizers.Adam(0.01)
        loss, metric = keras.losses.SparseCategoricalCrossentropy(), keras.metrics.Mean()

        def step(i):
            with steppe.GradientTape() as tape:
                value = loss(IDS, model(IDS, training=True)) + sum(model.losses)
                metric.update_state(value)
            optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)
            return value, metric.result(), model.get_weights()

        return step

    assert_as_plain(make)


def test_a_training_loop_is_the_program_of_a_traced_one():
    def work(wrap):
        model = keras.Sequential([keras.Input((5,))] + [layers.Dense(5, "tanh") for _ in range(8)])
        optimizer, weights = keras.optimizers.Adam(), model.trainable_weights

        @wrap
        def step(x):
            with steppe.GradientTape() as tape:
                loss = ops.sum(model(x))
            optimizer.apply(tape.gradient(loss, weights), weights)
            return loss

        for _ in range(CALLS):
            before = steppe.config.counters()
            float(step(X))
        after = steppe.config.counters()
        return [getattr(after, n) - getattr(before, n) for n in ("programs_run", "product_flops")]

    assert work(lambda f: f) == work(steppe.function)


def test_gradients_of_inputs_of_outputs_and_of_gradients():
    def make():
        x = h = keras.Input((5,), name="x")
        for _ in range(3):
            inner = h
            h = layers.LayerNormalization()(layers.Dense(5, "tanh")(h))
        model = keras.Model({"x": x}, {"inner": inner, "last": h, "cut": ops.stop_gradient(h) + 1})

        def step(i):
            with steppe.GradientTape(persistent=True) as tape:
                tape.watch(x := ops.convert_to_tensor(X + i))
                y = model({"x": x})
                slope = tape.gradient(y["last"] ** 3, x)
            assert tape.gradient(y["cut"], x) is None
            return tape.gradient(y["last"] ** 3, y["inner"]), slope, tape.gradient(slope, x)

        return step

    assert_as_plain(make)


def test_a_cross_entropy_gets_the_logits():
    model = keras.Sequential([keras.Input((5,)), layers.Dense(1, "sigmoid")])
    model.set_weights([np.zeros((5, 1)), np.array([-50.0])])
    for _ in range(CALLS):
        assert float(keras.losses.BinaryCrossentropy()(np.ones((4, 1)), model(X))) == 50


@pytest.mark.parametrize("dtype", ["float64", "float16", "int64", "bool"])
@pytest.mark.parametrize("policy", ["float32", "float64", "mixed_float16"])
def test_arrays_are_converted_as_by_keras(dtype, policy):
    def make():
        layer = layers.Activation("linear", dtype=policy)
        model = keras.Model(x := keras.Input((5,)), layers.Activation("linear", dtype=policy)(x))
        return lambda i: [each((X + np.float64(i) / 3).astype(dtype)) for each in (layer, model)]

    assert_as_plain(make)


def test_a_large_array_is_copied_whole_when_it_is_passed():
    layer, x = layers.ReLU(), rng.random((1001, 333), "float32")
    for given in [x] * CALLS + [x[::-1], x.T, x.astype("float64")]:
        y, wanted = layer(given), given.copy()
        x += 1
        np.testing.assert_array_equal(y, wanted)


def test_changes_between_calls():
    options = {"shift": 0.0}
    layer = Written(lambda self, h: h * 0 + self.scale + options["shift"], scale=1.0)
    for change, wanted in [
        (lambda: None, 1),
        (lambda: setattr(layer, "scale", 2.0), 2),
        (lambda: options.update(shift=3.0), 5),
        (lambda: setattr(layer, "fn", lambda self, h: h * 0), 0),
        (lambda: setattr(layer, "call", lambda x: x * 0 + 7), 7),
    ]:
        change()
        assert [float(layer(X)[0, 0]) for _ in range(3 * CALLS)] == [wanted] * 3 * CALLS


def test_a_frozen_layer_keeps_its_averages():
    norm = layers.BatchNormalization(momentum=0.5)
    for _ in range(CALLS):
        norm(X, training=True)
    norm.trainable, before = False, norm.get_weights()
    norm(X + 1, training=True)
    np.testing.assert_array_equal(norm.get_weights(), before)


def count(self, h):
    self.calls += 1
    return h * self.calls


def collect(self, h):
    self.seen.append(h)
    return sum(self.seen)


def forgive(self, h):
    try:
        return h * float(h[0, 0])
    except Exception:
        return h


def take(self, h):
    return h * next(self.source) * float(h[0, 0])


UNREPLAYABLE = {
    "counts": lambda: Written(count, calls=0),
    "collects": lambda: Written(collect, seen=[]),
    "draws": lambda: Written(lambda self, h: h * random.random()),
    "reads": lambda: Written(lambda self, h: h * float(h[0, 0])),
    "catches": lambda: Written(forgive),
    "takes": lambda: Written(take, source=iter(range(99))),
    "formats": lambda: Written(lambda self, h: h * len(str(ops.round(h)))),
}


@pytest.mark.parametrize("name", UNREPLAYABLE)
def test_python_runs_where_it_matters(name):
    def make():
        layer = UNREPLAYABLE[name]()
        return lambda i: layer(X + i)

    assert_as_plain(make, replayed=False)


def test_pythons_print_shows_values_on_every_call(capsys):
    layer = Written(lambda self, h: print(ops.sum(h * 0) + 2) or h if self.loud else h, loud=False)
    for layer.loud in [False] * CALLS + [True] * 4 * CALLS:
        layer(X)
    assert capsys.readouterr().out == "2.0\n" * 4 * CALLS


def test_only_the_layer_that_reads_runs_as_python():
    reader = Written(lambda self, h: h * float(h[0, 0]))
    model = keras.Sequential([layers.Dense(5), reader, layers.Dense(2)])
    for _ in range(3 * CALLS):
        with counting_layer_calls() as calls:
            model(X)
    assert calls == [model.name, reader.name]


def test_inner_replays_hand_on_training_and_losses():
    class Outer(layers.Layer):
        def __init__(self):
            super().__init__()
            self.first = layers.Dense(5, activity_regularizer="l2")
            self.second = layers.Dropout(0.5)
            self.calls = 0

        def call(self, x):
            self.calls += 1
            return self.second(self.first(self.first(x, training=True))) * self.calls

    def make():
        outer = Outer()
        return lambda i: (outer(X + i), outer.losses)

    assert_as_plain(make, replayed=False)


def test_a_layer_may_use_its_callers_tape():
    layer = Written(lambda self, h: self.tapes[0].watch(h) or [h, h * 3], tapes=[None])
    with steppe.GradientTape(persistent=True, watch_accessed_variables=False) as layer.tapes[0]:
        results = [layer(X) for _ in range(CALLS)]
    assert all(np.all(layer.tapes[0].gradient(y, h) == 3) for h, y in results)


def test_a_stored_value_is_each_calls_own():
    def keep(self, h):
        self.kept = ops.tanh(h)
        return self.kept * 2

    def make():
        layer = Written(keep)

        def step(i):
            with steppe.GradientTape() as tape:
                y = layer(X + i)
            return layer.kept, tape.gradient(y, layer.kept)

        return step

    assert_as_plain(make)


def test_a_bad_index_raises_when_it_is_read():
    table = layers.Embedding(5, 2)
    for _ in range(CALLS):
        np.array(table(IDS))
    rows = table(IDS + 9)
    with pytest.raises(IndexError):
        np.array(rows)


def test_rare_calls_are_not_traced():
    layer, before = layers.Dense(2), steppe.config.counters().traces
    for rows in [*range(1, 20)] * 2:
        layer(np.ones((rows, 3), "float32"))
    assert steppe.config.counters().traces == before


def test_a_replayed_model_can_be_copied_and_freed():
    model = keras.Sequential([keras.Input((5,)), layers.Dense(2)])
    for _ in range(CALLS):
        y = np.array(model(X))
    np.testing.assert_allclose(copy.deepcopy(model)(X), y, rtol=1e-6)
    references = [weakref.ref(each) for each in (model, model.layers[0], model.weights[0])]
    del model
    gc.collect()
    assert [each() for each in references] == [None] * 3


def test_scopes_and_seeds_count_after_the_session_is_cleared():
    class Outer(layers.Layer):
        def __init__(self):
            super().__init__()
            self.dropout, self.calls = layers.Dropout(0.5), 0

        def call(self, x):
            self.calls += 1  # So only the inner layer is replayed.
            return self.dropout(x)

    def make():
        keras.utils.clear_session(free_memory=False)
        outer, norm = Outer(), layers.BatchNormalization()
        noisy = Written(lambda self, h: h + keras.random.normal(h.shape))

        def step(i):
            if i == 4:
                keras.utils.clear_session(free_memory=False)
            found = outer(X, training=i > 3), norm(X + i, training=True), noisy(X)
            with keras.StatelessScope([(norm.gamma, np.full(5, i, "float32"))]):
                return found, norm(X, training=True), norm.moving_mean.value

        return step

    assert_as_plain(make, replayed=False)


def test_a_function_gets_training_from_its_caller_after_the_session_is_cleared():
    keras.utils.clear_session(free_memory=False)
    dropout = layers.Dropout(0.5)
    drop = steppe.function(lambda x: dropout(x))
    with replays.switched_off():
        layer = Written(lambda self, h: drop(h * 0 + 1))
        dropped = [bool(ops.any(layer(X, training=t) == 0)) for t in (False, True, False)]
    assert dropped == [False, True, False]


class Fields(dict):
    __getattr__ = dict.__getitem__


def attached(h):
    regularizer = keras.regularizers.L2()
    regularizer.h = h
    return regularizer


def taped(h):
    with steppe.GradientTape() as tape:
        tape.watch(h)
        return tape, h * h, h


def counted(tally):
    tally.n += 1
    return tally.n


# How to wrap a tensor, and how to get a value out again.
WRAPPINGS = {
    "a closure": (lambda h: lambda: h * 2, lambda kept: kept()),
    "a closure in an object": (lambda h: SimpleNamespace(h=h, f=lambda: h), lambda kept: kept.f()),
    "a library's object": (attached, lambda kept: kept.h),
    "a generator": (lambda h: (h * i for i in range(3)), list),
    "a dict of its own class": (lambda h: Fields(h=h), lambda kept: kept.h),
    "a tape": (taped, lambda kept: kept[0].gradient(*kept[1:])),
    "no tensor": (lambda h: SimpleNamespace(n=0), counted),
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_objects_that_a_call_makes_are_each_calls_own(name):
    wrap, read = WRAPPINGS[name]

    def make():
        box = SimpleNamespace()

        def keep(self, h):
            box.kept = wrap(h)
            return h

        layer = Written(keep)
        return lambda i: (layer(X + i), read(box.kept))

    assert_as_plain(make, replayed=False)


@pytest.mark.parametrize("kind", [collections.UserDict, weakref.WeakKeyDictionary])
def test_values_reach_a_librarys_container(kind):
    def make():
        kept = kind()

        def keep(self, h):
            kept[self] = h
            return h

        layer = Written(keep)
        return lambda i: (layer(X + i), kept[layer])

    assert_as_plain(make, replayed=False)


def test_values_reach_a_cache():
    def make():
        scale = keras.Variable(1.0)
        doubled = functools.cache(lambda: scale * 2)
        layer = Written(lambda self, h: h * doubled())

        def step(i):
            doubled.cache_clear()
            scale.assign(i)
            return layer(X), doubled()

        return step

    assert_as_plain(make, replayed=False)


def test_values_reach_a_queue_and_another_thread():
    def make():
        box, pool = queue.Queue(), ThreadPoolExecutor(1)
        puts = Written(lambda self, h: box.put(h) or h)
        asks = Written(lambda self, h: h * pool.submit(float, h[0, 0]).result())
        return lambda i: (puts(X + i), box.get(), asks(X + i))

    assert_as_plain(make, replayed=False)


def test_a_failed_assertion_can_be_caught():
    def careful(self, h):
        try:
            steppe.assert_all(ops.max(ops.abs(h)) < 100, "too large")
        except ValueError:
            return h * 0
        return h

    def make():
        layer = Written(careful)
        return lambda i: layer(X * (1000 if i > 4 else 1))

    assert_as_plain(make, replayed=False)


@pytest.mark.parametrize("uses_state", [False, True])
def test_a_custom_gradient_runs_when_it_is_asked_for(uses_state):
    def make():
        seen, scale = [], [1]

        @steppe.custom_gradient
        def hooked(h):
            return h, lambda g: seen.append(g) or g * scale[0]

        @steppe.custom_gradient
        def rounded(h):
            return ops.round(h), lambda g: g * ops.cos(h)

        layer = Written(lambda self, h: (hooked if uses_state else rounded)(h))

        def step(i):
            with steppe.GradientTape() as tape:
                y = layer(X + i) ** 2
            scale[0] = 3
            gradients, scale[0] = tape.gradient(y, layer.weights), 1
            return gradients, list(seen)

        return step

    assert_as_plain(make, replayed=not uses_state)


@pytest.mark.parametrize("user", ["cell", "layer"])
def test_a_cell_keeps_its_dropout_masks_until_they_are_reset(user):
    def make():
        cell = layers.LSTMCell(3, dropout=0.5, recurrent_dropout=0.5)
        layer, state = layers.RNN(cell), [ops.ones((4, 3))] * 2

        def step(i):
            if user == "layer":
                first = cell(X, state, training=True) if i == 2 else None
                return first, layer(X[:, None], training=True)
            cell.reset_dropout_mask()
            return [cell(X, state, training=True) for _ in range(2)]

        return step

    assert_as_plain(make, replayed=False)
