"""Guards follow the values that code reads by computed names, or by formatting and comparing."""

import argparse
import dataclasses
import operator
import types

import pytest

from checks import Counted
from guarding import ONE, Box, attribute_of, check_guarded, item_of

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")

RATE = 0.0


def present_unless_two(owner, name="speed"):
    return lambda value: vars(owner).pop(name, None) if value == 2 else setattr(owner, name, value)


def test_a_computed_name():
    box, name = Box(), "ra"
    check_guarded(lambda: getattr(box, name + "te"), attribute_of(box))


def test_a_data_class_as_a_dict():
    options = dataclasses.make_dataclass("Options", ["rate"])(0)
    check_guarded(lambda: sum(dataclasses.asdict(options).values()), attribute_of(options))


def test_a_field_of_a_format():
    box = Box()
    check_guarded(lambda: float("{0.rate}".format(box)), attribute_of(box))  # noqa: UP030, UP032


def test_a_namespace_as_text():
    config = types.SimpleNamespace(rate=0.0)
    check_guarded(lambda: float(f"{config}"[-4:-1]), attribute_of(config))


def test_parsed_arguments_as_text():
    config = argparse.Namespace(rate=0.0)
    check_guarded(lambda: float(repr(config)[-4:-1]), attribute_of(config))


def test_a_comparison_of_namespaces():
    config, default = types.SimpleNamespace(rate=0.0), types.SimpleNamespace(rate=2.0)
    check_guarded(lambda: 2.0 if config == default else 3.0, attribute_of(config))


def test_an_attribute_that_appears_in_vars():
    box = Box()
    check_guarded(lambda: (lambda speed=2.0: speed)(**vars(box)), present_unless_two(box))


def test_an_attribute_that_appears_under_a_computed_name():
    box, name = Box(), "speed"
    check_guarded(lambda: getattr(box, name, 2.0), present_unless_two(box))


def test_a_class_attribute_by_a_computed_name():
    kind, name = type("Config", (), {"rate": 0.0}), "rate"
    check_guarded(lambda: getattr(kind(), name), attribute_of(kind))


def test_a_modules_table_by_a_computed_name():
    module, name = types.ModuleType("settings"), "table"
    module.table = {}
    check_guarded(lambda: getattr(module, name)["rate"], item_of(module.table, "rate"))


def test_asdict_under_another_name():
    config, as_dict = dataclasses.make_dataclass("Config", ["rate"])(0.0), dataclasses.asdict
    check_guarded(lambda: as_dict(config)["rate"], attribute_of(config))


def test_an_attrgetter_made_earlier():
    box, get = Box(inner=Box()), operator.attrgetter("inner.rate")
    check_guarded(lambda: get(box), attribute_of(box.inner))


def test_a_format_string_made_earlier():
    box, text = Box(), "{0.rate}"
    check_guarded(lambda: float(text.format(box)), attribute_of(box))


def test_a_computed_name_does_not_make_the_globals_count(monkeypatch):
    box, name = Box(rate=2.0), "rate"
    f = Counted(lambda x: x * getattr(box, name))
    for step in range(5):
        monkeypatch.setitem(globals(), "RATE", step)
        assert f(ONE).item() == 2
    assert f.traces == 1
