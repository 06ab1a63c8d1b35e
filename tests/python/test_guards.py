"""Guards follow the globals, closures, attributes and variables that a trace has read."""

import argparse
import contextvars
import enum
import functools
import os
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from guarding import ONE, Box, attribute_of, check_guarded, item_of

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")

RATE = 0.0


def read_global():
    return RATE


def test_a_global_in_a_callee():
    check_guarded(lambda: read_global(), item_of(globals(), "RATE"))


def test_a_closure():
    rate = 0

    def put(value):
        nonlocal rate
        rate = value

    check_guarded(lambda: (lambda: rate)(), put)


def test_a_default():
    def get(rate=0.0):
        return rate

    check_guarded(get, lambda value: setattr(get, "__defaults__", (value,)))


def test_a_mutable_keyword_default():
    options = {}

    def get(*, options=options):
        return options["rate"]

    check_guarded(get, item_of(options, "rate"))


def test_a_nested_attribute():
    box = Box(inner=Box(items=[Box()]))
    check_guarded(
        lambda: sum(each.rate for each in box.inner.items), attribute_of(box.inner.items[0])
    )


def test_a_replaced_object():
    box = Box()
    check_guarded(
        lambda: box.inner.rate, lambda value: setattr(box, "inner", Box(rate=value)), traces=6
    )


def test_a_class_attribute():
    class Base:
        pass

    class Derived(Base):
        pass

    instance = Derived()
    check_guarded(lambda: instance.rate, attribute_of(Base))


def test_an_attribute_that_hides_the_classs():
    class Options:
        rate = 2.0

    options = Options()
    check_guarded(
        lambda: options.rate,
        lambda value: vars(options).clear() if value == 2 else setattr(options, "rate", value),
    )


def test_an_attribute_with_a_default():
    box = Box()
    check_guarded(
        lambda: getattr(box, "rate", 2.0),
        lambda value: vars(box).clear() if value == 2 else setattr(box, "rate", value),
    )


def test_a_property():
    class Options:
        @property
        def rate(self):
            return self._hidden

    options = Options()
    check_guarded(lambda: options.rate, attribute_of(options, "_hidden"))


def test_a_slot():
    class Options:
        __slots__ = ("rate",)

    options = Options()
    check_guarded(lambda: options.rate, attribute_of(options))


def test_a_namespace():
    options = argparse.Namespace()
    check_guarded(lambda: options.rate, attribute_of(options))


def test_a_module():
    config = types.ModuleType("config")
    check_guarded(lambda: config.rate, attribute_of(config))


def test_a_module_imported_inside():
    config = sys.modules["guarded_config"] = types.ModuleType("guarded_config")

    def get():
        from guarded_config import rate

        return rate

    check_guarded(get, attribute_of(config))


def test_the_environment():
    check_guarded(
        lambda: float(os.getenv("GUARDED_RATE")),
        lambda value: os.environ.update(GUARDED_RATE=str(value)),
    )


def test_a_thread_local():
    local = threading.local()
    check_guarded(lambda: local.rate, attribute_of(local))


def test_a_context_variable():
    variable = contextvars.ContextVar("rate")
    check_guarded(lambda: variable.get(), variable.set)


def test_a_weak_reference():
    box = Box()
    reference = weakref.ref(box)
    check_guarded(lambda: reference().rate, attribute_of(box))


def test_a_partial():
    box = Box()
    check_guarded(functools.partial(lambda *, source: source.rate, source=box), attribute_of(box))


def test_a_callable_object():
    class Schedule:
        def __call__(self):
            return self.rate

    schedule = Schedule()
    check_guarded(schedule, attribute_of(schedule))


def test_a_replaced_method():
    class Schedule:
        pass

    schedule, methods = Schedule(), {2: lambda self: 2, 3: lambda self: 3}
    check_guarded(lambda: schedule.rate(), lambda value: attribute_of(Schedule)(methods[value]))


def test_a_functions_attribute():
    def get():
        return get.rate

    check_guarded(get, attribute_of(get))


def test_a_member_of_an_enum():
    levels, box = enum.Enum("Levels", {"LOW": 2, "HIGH": 3}), Box()
    check_guarded(lambda: box.level.value, lambda value: setattr(box, "level", levels(value)))


def test_a_copy_of_a_name():
    source, target = Box(), Box()

    def get():
        target.rate = source.rate
        return target.rate

    check_guarded(get, attribute_of(source), traces=5)


def test_a_decorated_callee():
    box = Box()
    inner = steppe.function(lambda: box.rate)
    check_guarded(lambda: inner(), attribute_of(box))


def test_the_body_of_a_loop_under_a_gradient():
    box = Box()
    slope = steppe.grad(lambda x: steppe.scan(lambda c, _: (c * box.rate, None), x, length=1)[0])
    check_guarded(lambda: slope(ONE), attribute_of(box))


def test_a_tensor():
    box, tensors = Box(), {2: xp.array(2.0), 3: xp.array(3.0)}
    check_guarded(lambda: box.rate, lambda value: setattr(box, "rate", tensors[value]))


def test_a_variable():
    box, variables = Box(), {2: steppe.Variable(2.0), 3: steppe.Variable(3.0)}
    check_guarded(lambda: box.rate, lambda value: setattr(box, "rate", variables[value]))


def test_an_event():
    event = threading.Event()
    check_guarded(
        lambda: 2.0 + event.is_set(), lambda value: event.set() if value == 3 else event.clear()
    )


def test_values_that_are_equal_but_act_otherwise_differ():
    box = Box()
    f = steppe.function(lambda: (xp.array(box.rate), xp.signbit(xp.array(box.rate, "float32"))))
    for box.rate in (0, 0.0, -0.0, False):
        same, sign = f()
        assert (same.dtype, sign.item()) == (np.array(box.rate).dtype, np.signbit(box.rate))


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
