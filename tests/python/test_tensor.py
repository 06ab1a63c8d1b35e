import copy
import pickle
import subprocess
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import assert_same, sample
from steppe import _engine


class Wrapper:
    def __init__(self, tensor):
        self.tensor = tensor

    def __steppe_tensor__(self):
        return self.tensor


def test_inputs_of_any_layout():
    x = sample(4, 6, dtype="float32")
    unaligned = np.frombuffer(b"\0" + x.tobytes(), "float32", offset=1)
    for array in [x.T, x[::-1, ::2], np.broadcast_to(x[0], (3, 6)), unaligned, x[:0], x[0, 0]]:
        assert_same(xp.array(array), array)
    assert_same(xp.array(x.astype(">f4")), x)
    assert_same(xp.array(x.astype(ml_dtypes.bfloat16)), x.astype(ml_dtypes.bfloat16))
    assert_same(Wrapper(xp.array(x)) * xp.ones_like(x), x)


def test_an_input_is_copied_when_recorded():
    x = np.ones(3)
    y = xp.ones(3) + x
    x[:] = 5
    assert y.tolist() == [2, 2, 2]


def test_what_was_read_cannot_alter_the_tensor():
    x = xp.arange(3.0)
    view = np.asarray(x)
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.setflags(write=True)
    for own in (x.numpy(), np.array(x), np.from_dlpack(x)):
        own[:] = 9
    assert x.tolist() == [0, 1, 2]
    del x
    assert view.tolist() == [0, 1, 2]


def test_dlpack():
    x = sample(3, 4, dtype="int16")[:, ::2]
    assert_same(xp.from_dlpack(x), x)
    assert np.array_equal(np.from_dlpack(xp.array(x)), x)
    assert not np.from_dlpack(xp.array(x), copy=False).flags.writeable
    assert xp.from_dlpack(xp.ones(2, "bfloat16")).dtype == xp.bfloat16


def test_python_protocols():
    x = xp.array([[1.5, 2], [3, 4]], "float32")
    assert (x.shape, x.ndim, x.size, len(x), x.dtype) == ((2, 2), 2, 4, 2, np.dtype("float32"))
    assert (float(x[0, 0]), int(x[0, 0]), bool(x[0, 0]), f"{x[0, 0]:.2f}") == (1.5, 1, True, "1.50")
    assert "abc"[xp.array(1)] == "b"
    assert repr(x[0]) == "Tensor([1.5, 2. ], dtype=float32)"
    assert f"{x[0]}" == "[1.5 2. ]"
    assert x not in (None, "text")
    assert (3 in x, 5 in x, round(x[0, 0]), round(x[0, 0] / 7, 2)) == (True, False, 2, 0.21)
    with pytest.raises(ValueError, match=r"\(2, 2\)"):
        bool(x)
    with pytest.raises(TypeError, match="scalar"):
        len(x[0, 0])
    with pytest.raises(TypeError, match="float32"):
        range(x[0, 0])


def test_attributes_references_and_copies():
    x = xp.arange(3)
    x.mask = "kept"
    assert xp.asarray(x).mask == "kept"
    assert {x: 1}[weakref.ref(x)()] == 1
    for duplicate in (copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert_same(duplicate, [0, 1, 2])


def test_placeholders_have_shapes_but_no_values():
    y = _engine.placeholder((2, 3), "float32") @ xp.ones((3, 5), "float32")
    assert y.is_symbolic
    assert repr(y) == "Tensor(shape=(2, 5), dtype=float32)"
    with pytest.raises(steppe.TraceError):
        y.numpy()


def test_evaluate_runs_one_program():
    x = xp.array(sample(4))
    nest = {"a": xp.exp(x), "b": [xp.sin(x), None, 3]}
    before = steppe.config.counters().programs_run
    steppe.evaluate(nest)
    assert_same(nest["a"], np.exp(sample(4)))
    assert_same(nest["b"][0], np.sin(sample(4)))
    assert steppe.config.counters().programs_run == before + 1


def test_a_process_imports_little_and_exits_quietly():
    script = """
import sys, steppe
assert not {"keras", "ml_dtypes"} & set(sys.modules)
double = steppe.custom_gradient(lambda x: (x, lambda g: 2 * g))
with steppe.GradientTape() as tape:
    kept = double(steppe.Variable(1.0))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
