import copy
import gc
import linecache
import pickle
import weakref

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import Counted, assert_same, sample
from steppe import _engine

X = sample(2, 3, dtype="float32")


def test_one_trace_for_each_kind_of_call():
    f = Counted(lambda batch, mode: {"y": batch["x"][0] * 2, "rest": (mode, None)})
    for x, mode in [(X, "a"), (xp.array(X + 1), "a"), (X, "b"), (X[:1], "a"), (X, "a")]:
        result = f({"x": [x]}, mode=mode)
        assert_same(result["y"], np.asarray(x) * 2)
        assert result["rest"] == (mode, None)
    assert f.traces == 3


def test_the_functions_own_error_comes_through():
    f = steppe.function(lambda x, n: xp.reshape(x, n))
    f(X, 6)
    with pytest.raises(ValueError, match=r"reshape: .* as \(5,\)"):
        f(X, 5)


def test_needing_a_value_runs_untraced_with_one_warning():
    calls = steppe.Variable(0)

    @steppe.function
    def magnitude(x):
        calls.assign_add(1)
        assert isinstance(x, steppe.Tensor)
        return x if x.sum() > 0 else -x

    with pytest.warns(steppe.UntracedWarning, match="`magnitude` runs untraced") as caught:
        for x in (abs(X), -abs(X), -abs(X[:1])):
            assert_same(magnitude(x), abs(x))
    (warning,) = caught
    assert "x.sum() > 0" in linecache.getline(warning.filename, warning.lineno)
    assert f"{__file__}:{warning.lineno}" in str(warning.message)
    assert "the value of a bool() tensor is not known" in str(warning.message)
    assert calls.item() == 3


def test_variables_are_live_and_count_by_identity():
    f = steppe.function(lambda v: v.assign_add(1.0).value())
    a, b = steppe.Variable(0.0), steppe.Variable(10.0)
    assert [f(v).item() for v in (a, b, a)] == [1, 11, 2]
    a.assign(100.0)
    assert f(a).item() == 101


class Accumulator:
    total = None

    @steppe.function
    def add(self, x):
        if self.total is None:
            with steppe.init_scope():
                start = xp.ones(x.shape, x.dtype)
            self.total = steppe.Variable(start)
            self.total.assign_add(10.0)
        return self.total.assign_add(x).value()


def test_methods_set_up_once_and_do_not_keep_their_object():
    first, second = Accumulator(), Accumulator()
    for count in (1, 2, 3):
        assert_same(first.add(X), 11 + count * X)
    assert_same(second.add(X), 11 + X)
    alive = weakref.ref(first)
    del first
    gc.collect()
    assert alive() is None


def test_functions_can_be_copied_and_pickled():
    assert pickle.loads(pickle.dumps(Accumulator.add)) is Accumulator.add
    assert_same(copy.deepcopy(steppe.function(lambda x: -x))(X), -X)


def test_making_variables_on_every_call_is_refused():
    f = steppe.function(lambda: steppe.Variable(1.0) + 1)
    f()
    with pytest.raises(steppe.TraceError, match="every call"):
        f()


def test_inlines_under_tapes_and_traces():
    w = steppe.Variable(3.0)
    inner = steppe.function(lambda x: w * x * x)

    def slopes(x):
        with steppe.GradientTape() as tape:
            tape.watch(x)
            y = inner(x)
        return tape.gradient(y, [w, x])

    for f in (slopes, steppe.function(slopes)):
        assert [g.item() for g in f(xp.array(2.0))] == [4, 12]


def test_the_cache_drops_the_trace_used_longest_ago():
    f = Counted(lambda x: x + 1, max_traces=2)
    for length in (1, 2, 1, 3, 1):
        f(np.ones(length))
    assert f.traces == 3
    f(np.ones(2))
    assert f.traces == 4


def test_run_batches_gathers_rows_in_order():
    total = steppe.Variable(0.0, "float32")

    def step(batch):
        total.assign_add(batch[0].sum())
        return [batch[0] * 2]

    trace = _engine.Trace(step, [((2, 3), "float32")])
    assert trace.results == [((2, 3), np.dtype("float32"))]
    data = np.asfortranarray(np.arange(18.0).reshape(6, 3))
    data.flags.writeable = False
    order, sink = np.arange(6)[::-1], np.zeros((4, 3), "float32")
    ran, (last,) = _engine.run_batches(trace, [data], order, 1, 2, np.inf, [sink])
    assert (ran, total.item()) == (2, data[1:5].sum())
    assert np.array_equal(sink, 2 * data[4:0:-1])
    assert_same(last, sink[2:])
    with pytest.raises(TypeError, match="run_batches: an array of float64"):
        _engine.run_batches(trace, [data], None, 0, 1, np.inf, [np.zeros((4, 3))])


def test_a_function_that_makes_variables_is_compiled_once():
    made, x = [], xp.array([1.0, 2.0])

    @steppe.function
    def add(x):
        if not made:
            made.append(steppe.Variable(np.zeros(2)))
        return made[0].assign_add(x).value()

    before = steppe.config.counters()
    assert [add(x).tolist() for _ in range(3)] == [[1, 2], [2, 4], [3, 6]]
    after = steppe.config.counters()
    assert (after.traces - before.traces, after.programs_compiled - before.programs_compiled) == (
        2,
        1,
    )
