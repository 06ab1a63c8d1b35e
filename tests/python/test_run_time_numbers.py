"""Making a Python number a run-time input of a trace changes no result."""

import collections.abc
import contextlib
import json
import math
import numbers

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import Counted, assert_same, sample

X = xp.array(sample(2, 3, dtype="float32"))
TWO = 2


def with_fallback(x, n):
    try:
        return x * [1.0, 2.0, 3.0][n]
    except Exception:
        return x * 9


def with_reciprocal(x, n):
    with contextlib.suppress(ZeroDivisionError):
        return x * (1 / (n - 3))
    return x


def by_pattern(x, n):
    match n:
        case 2:
            return -x
        case int():
            return x * n


USES = {
    "shape": lambda x, n: xp.tile(x, n),
    "slice": lambda x, n: x[:, :n],
    "index": lambda x, n: x[0, n % 3],
    "arange": lambda x, n: x.sum() + xp.arange(n),
    "branch": lambda x, n: x if n > 2 else -x,
    "range": lambda x, n: x * sum(range(n)),
    "list": lambda x, n: x * len([0] * n),
    "dict": lambda x, n: x * {2: 5}.get(n, 1),
    "set": lambda x, n: x * (n in {1, 3}),
    "text": lambda x, n: x * len(f"{n * 5}{n!r}{n:03d}" + "%d" % 10**n),  # noqa: UP031
    "json": lambda x, n: x * len(json.dumps(10**n)),
    "try": with_fallback,
    "suppress": with_reciprocal,
    "match": by_pattern,
    "type": lambda x, n: x * (type(n) is int and n > 2),
    "type of a result": lambda x, n: x * len(type(n / 2).__name__),
    "isinstance": lambda x, n: x * isinstance(n, numbers.Integral) * isinstance(n / 2, float),
    "is a tensor": lambda x, n: x * isinstance(n, steppe.Tensor),
    "is iterable": lambda x, n: x * isinstance(n, collections.abc.Iterable),
    "is a scalar": lambda x, n: x * np.isscalar(n) * (np.ndim(n) + 1),
    "hasattr": lambda x, n: x * hasattr(n, "shape"),
    "getattr": lambda x, n: x * getattr(n, "ndim", 5),
    "method": lambda x, n: x * n.bit_length() * (n / 2).is_integer(),
    "identity": lambda x, n: x * (n is TWO),
    "negative power": lambda x, n: x * 2**-n * 2 ** (3 - n),
    "overflow": lambda x, n: x * ((n * 2**61 * 8 + 1) % 7) * ((1 << (30 * n)) % 5),
    "double precision": lambda x, n: x * ((1 + n * 1e-12 - 1) * 1e12),
    "rounding": lambda x, n: x * round(n / 2) * math.floor(n / 3 + 1) * divmod(-n, 3)[1],
    "math": lambda x, n: x * math.cos(n) * np.sqrt(n),
    "numpy scalar": lambda x, n: x * (np.float32(0.1) * n),
    "booleans": lambda x, n: x * ((n > 1) + (n > 2) + (not n)),
    "narrow integers": lambda x, n: xp.ones(2, "uint8") + 100 * n,
    "division by zero": lambda x, n: x * (1 / (n - 3)),
    "returned": lambda x, n: x * 0 + n // 2,
}


def outcome(fn, *args):
    try:
        result = fn(*args)
        return result.dtype, result.tolist()
    except (ValueError, ZeroDivisionError) as error:
        return type(error)


@pytest.mark.parametrize("name", USES)
def test_results_and_errors_are_those_of_plain_python(name):
    use = USES[name]
    f = steppe.function(use)
    for n in (0, 1, 2, 3, 4, 5, 2, 0):
        assert outcome(f, X, n) == outcome(use, X, n), n


def test_changing_numbers_become_inputs():
    def update(x, rate, step):
        assert isinstance(rate, float) and isinstance(step, int)
        return x * (rate * (1 - 0.9**step) * step**-1) + step**3 // 2, -rate * step

    f = Counted(update)
    for step in range(1, 30):
        y, number = f(X, 0.1 / step, step)
        expected, expected_number = update(X, 0.1 / step, step)
        assert_same(y, expected)
        assert (type(number), number) == (float, expected_number)
    assert f.traces == 2


def test_a_branch_on_a_number_takes_a_trace_for_each_way():
    f = Counted(lambda x, step: x * min(1.0, step / 10) * (2 if step % 2 else 1))
    for step in range(40):
        assert_same(f(X, step), X * min(1.0, step / 10) * (2 if step % 2 else 1))
    assert f.traces == 5


@pytest.mark.parametrize("name", ["shape", "slice", "arange", "dict", "text"])
def test_a_number_whose_value_is_needed_specialises_alone(name):
    use = USES[name]
    f = Counted(lambda x, n, rate: use(x, n) * rate)
    for rate in (0.5, 0.25, 0.125):
        for n in (1, 2, 3):
            assert_same(f(X, n, rate), use(X, n) * rate)
    before = f.traces
    for n in (1, 2, 3):
        f(X, n, 7.0)
    assert f.traces == before
