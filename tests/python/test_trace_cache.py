"""Which traces a function keeps, shares and drops."""

import cProfile
import gc
import sys
import weakref

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import Counted
from guarding import ONE, Box

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")


def test_what_is_not_read_may_change():
    box = Box(rate=2.0, options={"rate": 1.0}, data=np.zeros(4), losses=[])
    f = Counted(lambda x: x * box.rate * box.options["rate"] * len(box.data) * box.data.shape[0])
    for step in range(5):
        box.step = box.options["step"] = box.data[0] = step
        box.options = dict(box.options)
        box.losses.append(step)
        assert f(ONE).item() == 32
    assert f.traces == 1


@pytest.mark.parametrize(("length", "traces"), [(4, 4), (3 << 20, 5)])
def test_only_so_much_of_an_arrays_earlier_contents_is_kept(length, traces):
    table = np.zeros(length, "float32")
    f = Counted(lambda x: xp.max(x * table))
    for value in (1, 2, 3, 4, 3, 1):
        table.fill(value)
        assert f(ONE).item() == value
    assert f.traces == traces


def test_a_value_that_keeps_changing_is_not_traced_each_time_and_is_again_once_it_rests():
    box = Box()
    f = Counted(lambda x: x * box.rate)
    assert [f(ONE).item() for box.rate in range(200)] == list(range(200))
    assert f.traces <= 12
    before = f.traces
    assert {f(ONE).item() for _ in range(200)} == {199}
    assert f.traces == before + 1


def test_guards_keep_nothing_alive_and_a_dead_objects_trace_goes():
    box = Box(model=Box(weights=[steppe.Variable(np.ones(3))]))
    f = steppe.function(lambda: box.model.weights[0] * 2)
    f()
    (trace,) = f._trace_cache._latest.guard_set.traces.values()
    watched = [weakref.ref(x) for x in (box.model, box.model.weights[0], trace)]
    box.model = trace = None
    gc.collect()
    assert [each() for each in watched] == [None] * 3


def test_a_profiler_that_is_running_goes_on():
    def inner(x):
        return x + 1

    with cProfile.Profile() as profile:
        installed = sys.getprofile()
        steppe.function(lambda x: inner(x))(ONE)
        assert sys.getprofile() is installed
    assert inner.__code__ in [entry.code for entry in profile.getstats()]


def test_traces_for_other_shapes_follow_the_same_values():
    box = Box(rate=2.0, extra=1.0)

    def extra():
        return box.extra

    f = steppe.function(lambda x: xp.sum(x) * box.rate * (extra() if len(x) > 2 else 1))
    for box.rate, box.extra in [(2.0, 1.0), (3.0, 1.0), (3.0, 5.0)]:
        found = [f(np.ones(n)).item() for n in (1, 2, 3)]
        assert found == [box.rate, 2 * box.rate, 3 * box.rate * box.extra]
