import copy
import pickle

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_same


def test_assignments_take_host_values_in_the_variables_dtype():
    v = steppe.Variable([1, 2], "float32")
    assert v.assign(np.array([3.0, 4.0])).assign_add(1).assign_sub([0.5, 0.5]) is v
    assert_same(2 * v - v[0], np.float32([3.5, 5.5]))
    with pytest.raises(TypeError, match="assign_add"):
        v += 1


def test_earlier_values_never_change():
    v = steppe.Variable(np.zeros(3))
    tensor, unread, view = v.value(), v + 1, np.asarray(v)
    for _ in range(3):
        v.assign_add(1.0)
        steppe.evaluate()
    assert [x.tolist()[0] for x in (tensor, unread, view, v)] == [0, 1, 0, 3]


def test_an_assignment_with_a_bad_index_raises_and_changes_nothing():
    v = steppe.Variable([1.0, 2.0])
    with pytest.raises(IndexError, match="take"):
        v.assign_add(xp.take(v, [0, 5]))
    assert v.tolist() == [1, 2]


def test_copies_are_independent():
    v = steppe.Variable([1, 2], "int8", trainable=False, name="count")
    for duplicate in (copy.deepcopy(v), pickle.loads(pickle.dumps(v))):
        assert repr(duplicate) == "Variable([1, 2], dtype=int8, name='count', trainable=False)"
        duplicate.assign_add(1)
    assert v.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ([1, 2, 3], ValueError, r"\(3,\)"),
        ([0.5, 1], TypeError, "float64"),
        (xp.arange(2), TypeError, "int64"),
    ],
)
def test_a_value_must_fit(value, error, message):
    with pytest.raises(error, match=f"assign: .*{message}"):
        steppe.Variable([1, 2], "int32").assign(value)
