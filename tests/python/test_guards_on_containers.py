"""Guards follow the contents of containers, arrays and function caches."""

import collections
import functools

import numpy as np
import pytest

import steppe.numpy as xp
from checks import Counted
from guarding import Box, attribute_of, check_guarded, item_of

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")


def test_a_dict_with_attributes():
    class Options(dict):
        __getattr__ = dict.__getitem__

    options = Options()
    check_guarded(lambda: options.rate, item_of(options, "rate"))


def test_a_field_of_a_named_tuple():
    box, kind = Box(), collections.namedtuple("Options", "size")
    check_guarded(lambda: box.options.size, lambda value: setattr(box, "options", kind(value)))


def test_a_nested_item():
    options = {"a": [0, {}]}
    check_guarded(lambda: options["a"][-1].get("rate", 1), item_of(options["a"][1], "rate"))


def test_the_last_of_a_growing_list():
    history = []
    check_guarded(
        lambda: history[-1],
        lambda value: history.__setitem__(slice(None), [9] * int(value) + [value]),
    )


def test_a_list_of_numbers():
    weights = [0.0] * 100
    check_guarded(lambda: sum(weights), item_of(weights, 70))


def test_a_length():
    items = []
    check_guarded(
        lambda: len(items), lambda value: items.__setitem__(slice(None), [0] * int(value))
    )


def test_a_set():
    items = set()
    check_guarded(lambda: max(items), lambda value: (items.clear(), items.add(value)))


def test_a_deque():
    items = collections.deque(maxlen=1)
    check_guarded(lambda: items[0], items.append)


def test_a_dict_keyed_by_objects():
    key = Box()
    table = {}
    check_guarded(lambda: table[key], item_of(table, key))


def test_a_view_of_a_dict():
    table = {}
    view = table.values()
    check_guarded(lambda: sum(view), item_of(table, "rate"))


def test_an_array_changed_in_place():
    array = np.zeros((100, 7))[:, ::2]
    check_guarded(lambda: xp.sum(array), item_of(array, (99, 3)))


def test_an_element_of_an_array():
    array = np.zeros(3)
    check_guarded(lambda: array[1], item_of(array, 1))


def test_a_read_only_view_of_an_array():
    array = np.zeros(1)
    view = np.broadcast_to(array, (5,))
    check_guarded(lambda: xp.mean(view), item_of(array, 0))


def test_an_object_in_an_array():
    objects = np.array([{}])
    check_guarded(lambda: objects[0]["rate"], item_of(objects[0], "rate"))


def test_an_arrays_mask():
    array = np.ma.array([2.0, 1.0], mask=[False, False])
    check_guarded(lambda: float(array.sum()), lambda value: array.mask.__setitem__(1, value == 2))


def test_a_cached_factory():
    options = functools.cache(Box)
    check_guarded(lambda: options().rate, attribute_of(options()))


def test_a_cached_dict():
    settings = functools.cache(lambda name: {})
    check_guarded(lambda: settings("a")["rate"], item_of(settings("a"), "rate"))


def test_a_cache_that_is_filled_anew():
    box = Box()
    cached = functools.lru_cache(lambda name: box.rate)

    def put(value):
        box.rate = value
        cached.cache_clear()
        cached("rate")

    check_guarded(lambda: cached("rate"), put)


def test_a_cache_may_grow():
    ones = functools.lru_cache(lambda length: np.ones(length, "float32"))
    f = Counted(lambda x: x @ ones(len(x)))
    assert [f(xp.ones(n)).item() for n in [1, 2, 3] * 3] == [1, 2, 3] * 3
    assert f.traces == 3
