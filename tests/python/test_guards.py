"""A trace is replayed only while the Python values that it read are unchanged."""

import argparse
import collections
import contextvars
import cProfile
import dataclasses
import enum
import functools
import gc
import operator
import os
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import Counted

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")

ONE = xp.ones(())
RATE = 0.0
CASES = []


def case(make):
    """`make()` gives a function of no arguments, and a setter for the number that it returns."""
    CASES.append(make)
    return make


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def attribute_of(owner, name="rate"):
    return lambda value: setattr(owner, name, value)


def item_of(container, key):
    return lambda value: container.__setitem__(key, value)


def read_global():
    return RATE


@case
def a_global_in_a_callee():
    return lambda: read_global(), item_of(globals(), "RATE")


@case
def a_closure():
    rate = 0

    def put(value):
        nonlocal rate
        rate = value

    return lambda: (lambda: rate)(), put


@case
def a_default():
    def get(rate=0.0):
        return rate

    return get, lambda value: setattr(get, "__defaults__", (value,))


@case
def a_mutable_keyword_default():
    options = {}

    def get(*, options=options):
        return options["rate"]

    return get, item_of(options, "rate")


@case
def a_nested_attribute():
    box = Box(inner=Box(items=[Box()]))
    return lambda: sum(each.rate for each in box.inner.items), attribute_of(box.inner.items[0])


@case
def a_replaced_object():
    box = Box()
    return lambda: box.inner.rate, lambda value: setattr(box, "inner", Box(rate=value))


@case
def a_class_attribute():
    class Base:
        pass

    class Derived(Base):
        pass

    instance = Derived()
    return lambda: instance.rate, attribute_of(Base)


@case
def an_attribute_that_hides_the_classs():
    class Options:
        rate = 2.0

    options = Options()
    return (
        lambda: options.rate,
        lambda value: vars(options).clear() if value == 2 else setattr(options, "rate", value),
    )


@case
def an_attribute_with_a_default():
    box = Box()
    return (
        lambda: getattr(box, "rate", 2.0),
        lambda value: vars(box).clear() if value == 2 else setattr(box, "rate", value),
    )


@case
def a_property():
    class Options:
        @property
        def rate(self):
            return self._hidden

    options = Options()
    return lambda: options.rate, attribute_of(options, "_hidden")


@case
def a_slot():
    class Options:
        __slots__ = ("rate",)

    options = Options()
    return lambda: options.rate, attribute_of(options)


@case
def a_computed_name():
    box, name = Box(), "ra"
    return lambda: getattr(box, name + "te"), attribute_of(box)


@case
def a_data_class_as_a_dict():
    options = dataclasses.make_dataclass("Options", ["rate"])(0)
    return lambda: sum(dataclasses.asdict(options).values()), attribute_of(options)


@case
def a_dict_with_attributes():
    class Options(dict):
        __getattr__ = dict.__getitem__

    options = Options()
    return lambda: options.rate, item_of(options, "rate")


@case
def a_field_of_a_named_tuple():
    box, kind = Box(), collections.namedtuple("Options", "size")
    return lambda: box.options.size, lambda value: setattr(box, "options", kind(value))


@case
def a_nested_item():
    options = {"a": [0, {}]}
    return lambda: options["a"][-1].get("rate", 1), item_of(options["a"][1], "rate")


@case
def the_last_of_a_growing_list():
    history = []
    return lambda: history[-1], lambda value: history.__setitem__(
        slice(None), [9] * int(value) + [value]
    )


@case
def a_list_of_numbers():
    weights = [0.0] * 100
    return lambda: sum(weights), item_of(weights, 70)


@case
def a_length():
    items = []
    return lambda: len(items), lambda value: items.__setitem__(slice(None), [0] * int(value))


@case
def a_set():
    items = set()
    return lambda: max(items), lambda value: (items.clear(), items.add(value))


@case
def a_deque():
    items = collections.deque(maxlen=1)
    return lambda: items[0], items.append


@case
def a_dict_keyed_by_objects():
    key = Box()
    table = {}
    return lambda: table[key], item_of(table, key)


@case
def a_namespace():
    options = argparse.Namespace()
    return lambda: options.rate, attribute_of(options)


@case
def a_module():
    config = types.ModuleType("config")
    return lambda: config.rate, attribute_of(config)


@case
def a_module_imported_inside():
    config = sys.modules["guarded_config"] = types.ModuleType("guarded_config")

    def get():
        from guarded_config import rate

        return rate

    return get, attribute_of(config)


@case
def the_environment():
    return (
        lambda: float(os.getenv("GUARDED_RATE")),
        lambda value: os.environ.update(GUARDED_RATE=str(value)),
    )


@case
def a_thread_local():
    local = threading.local()
    return lambda: local.rate, attribute_of(local)


@case
def a_context_variable():
    variable = contextvars.ContextVar("rate")
    return lambda: variable.get(), variable.set


@case
def a_weak_reference():
    box = Box()
    reference = weakref.ref(box)
    return lambda: reference().rate, attribute_of(box)


@case
def a_partial():
    box = Box()
    return functools.partial(lambda *, source: source.rate, source=box), attribute_of(box)


@case
def a_cached_factory():
    options = functools.cache(Box)
    return lambda: options().rate, attribute_of(options())


@case
def a_callable_object():
    class Schedule:
        def __call__(self):
            return self.rate

    schedule = Schedule()
    return schedule, attribute_of(schedule)


@case
def a_replaced_method():
    class Schedule:
        pass

    schedule, methods = Schedule(), {2: lambda self: 2, 3: lambda self: 3}
    return lambda: schedule.rate(), lambda value: attribute_of(Schedule)(methods[value])


@case
def a_functions_attribute():
    def get():
        return get.rate

    return get, attribute_of(get)


@case
def a_member_of_an_enum():
    levels, box = enum.Enum("Levels", {"LOW": 2, "HIGH": 3}), Box()
    return lambda: box.level.value, lambda value: setattr(box, "level", levels(value))


@case
def a_copy_of_a_name():
    source, target = Box(), Box()

    def get():
        target.rate = source.rate
        return target.rate

    return get, attribute_of(source)


@case
def a_decorated_callee():
    box = Box()
    inner = steppe.function(lambda: box.rate)
    return lambda: inner(), attribute_of(box)


@case
def the_body_of_a_loop_under_a_gradient():
    box = Box()
    slope = steppe.grad(lambda x: steppe.scan(lambda c, _: (c * box.rate, None), x, length=1)[0])
    return lambda: slope(ONE), attribute_of(box)


@case
def an_array_changed_in_place():
    array = np.zeros((100, 7))[:, ::2]
    return lambda: xp.sum(array), item_of(array, (99, 3))


@case
def an_element_of_an_array():
    array = np.zeros(3)
    return lambda: array[1], item_of(array, 1)


@case
def a_read_only_view_of_an_array():
    array = np.zeros(1)
    view = np.broadcast_to(array, (5,))
    return lambda: xp.mean(view), item_of(array, 0)


@case
def an_object_in_an_array():
    objects = np.array([{}])
    return lambda: objects[0]["rate"], item_of(objects[0], "rate")


@case
def a_field_of_a_format():
    box = Box()
    return lambda: float("{0.rate}".format(box)), attribute_of(box)  # noqa: UP030, UP032


@case
def a_tensor():
    box, tensors = Box(), {2: xp.array(2.0), 3: xp.array(3.0)}
    return lambda: box.rate, lambda value: setattr(box, "rate", tensors[value])


@case
def a_variable():
    box, variables = Box(), {2: steppe.Variable(2.0), 3: steppe.Variable(3.0)}
    return lambda: box.rate, lambda value: setattr(box, "rate", variables[value])


@case
def a_namespace_as_text():
    config = types.SimpleNamespace(rate=0.0)
    return lambda: float(f"{config}"[-4:-1]), attribute_of(config)


@case
def parsed_arguments_as_text():
    config = argparse.Namespace(rate=0.0)
    return lambda: float(repr(config)[-4:-1]), attribute_of(config)


@case
def a_comparison_of_namespaces():
    config, default = types.SimpleNamespace(rate=0.0), types.SimpleNamespace(rate=2.0)
    return lambda: 2.0 if config == default else 3.0, attribute_of(config)


def present_unless_two(owner, name="speed"):
    return lambda value: vars(owner).pop(name, None) if value == 2 else setattr(owner, name, value)


@case
def an_attribute_that_appears_in_vars():
    box = Box()
    return lambda: (lambda speed=2.0: speed)(**vars(box)), present_unless_two(box)


@case
def an_attribute_that_appears_under_a_computed_name():
    box, name = Box(), "speed"
    return lambda: getattr(box, name, 2.0), present_unless_two(box)


@case
def a_class_attribute_by_a_computed_name():
    kind, name = type("Config", (), {"rate": 0.0}), "rate"
    return lambda: getattr(kind(), name), attribute_of(kind)


@case
def a_modules_table_by_a_computed_name():
    module, name = types.ModuleType("settings"), "table"
    module.table = {}
    return lambda: getattr(module, name)["rate"], item_of(module.table, "rate")


@case
def asdict_under_another_name():
    config, as_dict = dataclasses.make_dataclass("Config", ["rate"])(0.0), dataclasses.asdict
    return lambda: as_dict(config)["rate"], attribute_of(config)


@case
def an_attrgetter_made_earlier():
    box, get = Box(inner=Box()), operator.attrgetter("inner.rate")
    return lambda: get(box), attribute_of(box.inner)


@case
def a_format_string_made_earlier():
    box, text = Box(), "{0.rate}"
    return lambda: float(text.format(box)), attribute_of(box)


@case
def a_view_of_a_dict():
    table = {}
    view = table.values()
    return lambda: sum(view), item_of(table, "rate")


@case
def a_cached_dict():
    settings = functools.cache(lambda name: {})
    return lambda: settings("a")["rate"], item_of(settings("a"), "rate")


@case
def a_cache_that_is_filled_anew():
    box = Box()
    cached = functools.lru_cache(lambda name: box.rate)

    def put(value):
        box.rate = value
        cached.cache_clear()
        cached("rate")

    return lambda: cached("rate"), put


@case
def an_event():
    event = threading.Event()
    return lambda: 2.0 + event.is_set(), lambda value: event.set() if value == 3 else event.clear()


@case
def an_arrays_mask():
    array = np.ma.array([2.0, 1.0], mask=[False, False])
    return lambda: float(array.sum()), lambda value: array.mask.__setitem__(1, value == 2)


@pytest.mark.parametrize("make", CASES, ids=lambda make: make.__name__)
def test_a_change_is_seen_and_each_state_is_traced_once(make):
    get, put = make()
    f = Counted(lambda x: x * get())
    for value in (2.0, 2.0, 3.0, 2.0, 3.0, 3.0):
        put(value)
        assert (f(ONE).item(), f(ONE).item()) == (value, value)
    assert f.traces == {a_replaced_object: 6, a_copy_of_a_name: 5}.get(make, 2)


def test_values_that_are_equal_but_act_otherwise_differ():
    box = Box()
    f = steppe.function(lambda: (xp.array(box.rate), xp.signbit(xp.array(box.rate, "float32"))))
    for box.rate in (0, 0.0, -0.0, False):
        same, sign = f()
        assert (same.dtype, sign.item()) == (np.array(box.rate).dtype, np.signbit(box.rate))


def test_what_is_not_read_may_change():
    box = Box(rate=2.0, options={"rate": 1.0}, data=np.zeros(4), losses=[])
    f = Counted(lambda x: x * box.rate * box.options["rate"] * len(box.data) * box.data.shape[0])
    for step in range(5):
        box.step = box.options["step"] = box.data[0] = step
        box.options = dict(box.options)
        box.losses.append(step)
        assert f(ONE).item() == 32
    assert f.traces == 1


def test_a_computed_name_does_not_make_the_globals_count(monkeypatch):
    box, name = Box(rate=2.0), "rate"
    f = Counted(lambda x: x * getattr(box, name))
    for step in range(5):
        monkeypatch.setitem(globals(), "RATE", step)
        assert f(ONE).item() == 2
    assert f.traces == 1


def test_a_cache_may_grow():
    ones = functools.lru_cache(lambda length: np.ones(length, "float32"))
    f = Counted(lambda x: x @ ones(len(x)))
    assert [f(xp.ones(n)).item() for n in [1, 2, 3] * 3] == [1, 2, 3] * 3
    assert f.traces == 3


@pytest.mark.parametrize(("length", "traces"), [(4, 4), (3 << 20, 5)])
def test_only_so_much_of_an_arrays_earlier_contents_is_kept(length, traces):
    table = np.zeros(length, "float32")
    f = Counted(lambda x: xp.max(x * table))
    for value in (1, 2, 3, 4, 3, 1):
        table.fill(value)
        assert f(ONE).item() == value
    assert f.traces == traces


def test_an_arguments_attributes_are_guarded():
    box = Box()
    f = steppe.function(lambda x, options: x * options.rate)
    assert [f(ONE, box).item() for box.rate in (1, 2)] == [1, 2]


def test_a_variable_may_be_frozen():
    a, b = steppe.Variable(1.0), steppe.Variable(1.0)

    @steppe.function
    def count():
        with steppe.GradientTape() as tape:
            y = a * b
        return sum(g for g in tape.gradient(y, [a, b]) if g is not None)

    assert [count().item() for a.trainable in (True, False, True)] == [2, 1, 2]


def test_a_variable_read_in_an_init_scope_is_read_afresh():
    w = steppe.Variable(0.0)

    @steppe.function
    def copied():
        with steppe.init_scope():
            constant = w.numpy()
        return xp.array(constant)

    with pytest.warns(steppe.UntracedWarning, match="init scope"):
        assert [(w.assign(i), copied().item())[1] for i in range(5)] == [0, 1, 2, 3, 4]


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
