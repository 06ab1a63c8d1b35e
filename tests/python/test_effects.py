"""`function` saves Python's time and nothing else, even if the Python code has side effects."""

import dataclasses
import functools
import gc
import itertools
import logging
import random
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import steppe
import steppe.numpy as xp
from checks import Counted

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")

CALLS = 0
PROGRAMS = []


def program(make):
    """`make()` gives a function of a tensor, and one that gives the state that it changes."""
    PROGRAMS.append(make)
    return make


class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def shown(value):
    return (
        [shown(x) for x in value] if isinstance(value, list | tuple) else np.array(value).tolist()
    )


@program
def a_counter_in_an_attribute():
    box = Box(calls=0)

    def fn(x):
        box.calls += 1
        return x

    return fn, lambda: box.calls


@program
def a_counter_that_is_used():
    calls = 0

    def fn(x):
        nonlocal calls
        calls = calls + 1
        return x * min(calls, 3)

    return fn, lambda: calls


@program
def a_global_counter():
    globals()["CALLS"] = 0

    def fn(x):
        global CALLS
        CALLS += 1
        return x

    return fn, lambda: CALLS


@program
def a_counter_in_a_class_a_dict_and_an_array():
    class Totals:
        calls = 0

    counts, array = {"calls": 0}, np.zeros(1)

    def fn(x):
        Totals.calls += 1
        counts["calls"] += 1
        array[0] += 1
        return x

    return fn, lambda: (Totals.calls, counts["calls"], array)


@program
def a_history():
    history = []
    return lambda x: history.append(2 * x) or x, lambda: history


@program
def a_history_that_a_callee_gives():
    box = Box(history=[])

    def get():
        return box

    return lambda x: get().history.append(2 * x) or x, lambda: box.history


@program
def a_running_total():
    box = Box(total=xp.zeros(()))

    def fn(x):
        box.total = xp.add(box.total, x)
        return x

    return fn, lambda: box.total


@program
def the_previous_input():
    box = Box(previous=xp.zeros(()))

    def fn(x):
        before = float(box.previous)
        box.previous = x
        return x - before

    return fn, lambda: box.previous


@program
def an_iterator():
    numbers = itertools.count()
    return lambda x: x + next(numbers), lambda: next(numbers)


@program
def an_iterators_method():
    take = iter(range(99)).__next__
    return lambda x: x + take(), take


@program
def iterators_in_a_list():
    both = [iter(range(99)), iter(range(99))]
    return lambda x: sum(y * a + b for y, a, b in zip([x], *both, strict=False)), list


@program
def a_count_behind_a_partial():
    take = functools.partial(next, itertools.count())
    return lambda x: x + take(), take


@program
def numpys_global_generator():
    np.random.seed(0)  # noqa: NPY002
    return lambda x: x * np.random.rand(), np.random.rand  # noqa: NPY002


@program
def a_numpy_generator():
    box = Box(rng=np.random.default_rng(0))
    return lambda x: x + box.rng.normal(size=2), box.rng.random


@program
def pythons_generator():
    random.seed(0)
    return lambda x: x if random.choice([0, 1]) else -x, random.random


@program
def effects_before_a_value_is_needed():
    box, history, rng, total = Box(calls=0), [], np.random.default_rng(0), 0

    def fn(x):
        nonlocal total
        total += 1
        box.calls += 1
        history.append(x * rng.random())
        return x if x > 2 else -x

    return fn, lambda: (box.calls, history, total)


@program
def a_list_emptied_before_a_value_is_needed():
    queue = list(range(40))
    return lambda x: queue.pop() + float(x), lambda: queue


@pytest.mark.parametrize("make", PROGRAMS, ids=lambda make: make.__name__)
def test_effects_happen_on_every_call(make):
    def outcome(decorate):
        fn, state = make()
        f = decorate(fn)
        return f, shown([shown((f(xp.array(float(i))), state())) for i in range(30)])

    _, expected = outcome(lambda fn: fn)
    with pytest.warns(steppe.UntracedWarning) as caught:
        f, found = outcome(Counted)
    assert found == expected
    assert len(caught) == 1 and Path(caught[0].filename).parent == Path(__file__).parent
    assert f.traces <= 4


@pytest.mark.parametrize(
    "draw",
    [lambda: np.random.default_rng().random(), lambda: random.Random().random(), time.perf_counter],
)
def test_what_comes_from_outside_is_fetched_afresh(draw):
    f = steppe.function(lambda: xp.array(draw()))
    with pytest.warns(steppe.UntracedWarning):
        assert len({f().item() for _ in range(6)}) == 6


def test_a_generator_made_from_a_seed_leaves_a_function_traced():
    def shuffled(x, seed):
        order = list(range(4))
        random.Random(seed).shuffle(order)
        return x[xp.array(order)] * random.Random("scale").random()

    f, x = Counted(shuffled), xp.arange(4.0)
    for seed in [0] * 20 + [1] * 20:
        assert f(x, seed).tolist() == shuffled(x, seed).tolist()
    assert f.traces <= 3


def test_a_seeded_generator_may_be_passed_around_within_a_call():
    def draw(generator):
        return generator.gauss(0, 1)

    def noisy(x):
        generator = random.Random(5)
        return x + xp.array([draw(generator) for _ in range(4)])

    f, x = Counted(noisy), xp.arange(4.0)
    for _ in range(10):
        assert f(x).tolist() == noisy(x).tolist()
    assert f.traces == 1


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_a_cached_generator_goes_on_drawing(make):
    generator, own = functools.cache(lambda: make(0)), make(0)
    f = steppe.function(lambda: xp.array(generator().random(), "float64"))
    with pytest.warns(steppe.UntracedWarning):
        assert [f().item() for _ in range(6)] == [own.random() for _ in range(6)]


def test_a_generator_that_a_call_leaves_behind_is_made_anew():
    box = Box()

    @steppe.function
    def restart(x):
        box.generator = random.Random(0)
        return x + 1

    with pytest.warns(steppe.UntracedWarning):
        for _ in range(6):
            restart(xp.ones(2))
            assert box.generator.random() == random.Random(0).random()


@pytest.mark.parametrize("other", [lambda: random.Random(None), lambda: random])
def test_a_seeded_generator_hides_no_other(other):
    f = steppe.function(lambda: xp.array(random.Random(0).random() + other().random()))
    with pytest.warns(steppe.UntracedWarning):
        assert len({f().item() for _ in range(6)}) == 6


def test_files_and_other_threads_are_asked_afresh(tmp_path):
    path, box = tmp_path / "rate", Box()
    with ThreadPoolExecutor(1) as pool, pytest.warns(steppe.UntracedWarning):
        read = steppe.function(lambda: xp.array(int(path.read_text())))
        asked = steppe.function(lambda: xp.array(pool.submit(lambda: box.rate).result()))
        for box.rate in range(5):
            path.write_text(str(box.rate))
            assert read().item() == asked().item() == box.rate


def test_print_shows_every_call(capsys):
    f = steppe.function(lambda: print("called"))
    with pytest.warns(steppe.UntracedWarning, match="prints"):
        for _ in range(5):
            f()
    assert capsys.readouterr().out == "called\n" * 5


@pytest.mark.parametrize("start", [[], [np.float32(1)]])
def test_a_list_among_the_arguments_is_the_callers(start):
    f, history = steppe.function(lambda x, log: log.append(2 * x)), list(start)
    with pytest.warns(steppe.UntracedWarning, match="arguments"):
        for i in range(3):
            f(xp.array(i), history)
    assert shown(history) == [*start, 0, 2, 4]


def test_setting_up_on_the_first_call_leaves_the_function_traced():
    tables = {}

    def fn(x):
        if x.shape not in tables:
            tables[x.shape] = np.arange(len(x))
        return x + tables[x.shape]

    f = Counted(fn)
    assert [f(xp.ones(2)).tolist() for _ in range(9)] == [[1, 2]] * 9
    assert f.traces == 2


@dataclasses.dataclass
class Moments:
    mean: object
    name: str = "moments"


def test_stored_outputs_have_each_calls_values_and_cause_no_trace():
    box, table, last = Box(), {}, None

    def fn(x, rate):
        nonlocal last
        box.doubled = 2 * x
        box.pair, box.moments, box.mode, box.rate = (x, [x + 1]), Moments(x + 2), "train", rate
        table["x"] = last = x + 3
        return box.doubled + 1

    f, kept = Counted(fn), []
    for i in range(6):
        box.mode = "test"
        assert f(xp.array(i), i / 2).item() == 2 * i + 1
        found = box.doubled, box.pair, box.moments.mean, table["x"], last, box.mode, box.rate
        assert shown(found) == [2 * i, [i, [i + 1]], i + 2, i + 3, i + 3, "train", i / 2]
        kept.append(box.moments)
    assert [each.mean.item() for each in kept] == [2, 3, 4, 5, 6, 7]
    assert f.traces == 2  # The second has the rate as an input.


def test_outputs_may_be_stored_in_a_fresh_list_or_under_computed_keys():
    box = Box(by_name={}, by_position=[None, None])

    def fn(x):
        box.fresh = []
        for i in range(2):
            box.fresh.append(x + i)
            box.by_name[f"layer_{i}"] = box.by_position[i] = x + i
        return sum(box.fresh)

    f = Counted(fn)
    for i in range(6):
        assert f(xp.array(i)).item() == 2 * i + 1
        found = box.fresh, list(box.by_name.values()), box.by_position
        assert shown(found) == [[i, i + 1]] * 3
    assert f.traces == 2


@pytest.mark.parametrize("way", ["returned", "attribute", "closure", "list"])
def test_a_stored_output_may_be_passed_on_by_the_next_call(way):
    last = before = xp.array(0)
    box = Box(last=last, before=last, window=[last, last])

    def returned(x):
        old, box.last = box.last, x + 1
        return old

    def attribute(x):
        box.before = box.last
        box.last = x + 1

    def closure(x):
        nonlocal last, before
        before = last
        last = x + 1

    def shifted(x):
        for i, value in enumerate([box.window[1], x + 1]):
            box.window[i] = value

    fn, read = {
        "returned": (returned, lambda result: result),
        "attribute": (attribute, lambda _: box.before),
        "closure": (closure, lambda _: before),
        "list": (shifted, lambda _: box.window[0]),
    }[way]
    f = steppe.function(fn)
    with pytest.warns(steppe.UntracedWarning):
        assert [read(f(xp.array(i))).item() for i in range(6)] == list(range(6))


def test_storing_what_is_there_already_is_repeated_too():
    initial, names = xp.zeros(()), ["a"]
    box = Box(state=initial)

    @steppe.function
    def reset(x):
        box.state, box.names = initial, names

    reset(initial), reset(initial)
    box.state = xp.ones(())
    reset(initial)
    assert box.state.item() == 0
    assert box.names is names


def test_adding_what_a_set_has_already_is_repeated_once_it_is_gone():
    ranks = {0}

    @steppe.function
    def f(x):
        ranks.add(x.ndim)

    f(xp.ones(())), f(xp.ones(()))
    ranks.clear()
    f(xp.ones(()))
    assert ranks == {0}


def test_each_call_returns_containers_of_its_own():
    f = steppe.function(lambda x: (Box(y=2 * x, names=["a"]), {1}))
    for i in range(3):
        box, members = f(xp.array(i))
        assert (box.y.item(), box.names, members) == (2 * i, ["a"], {1})
        box.names.append("b")
        members.add(2)


def test_a_generator_behind_a_partial_draws_afresh():
    draw = functools.partial(np.random.default_rng(0).integers, 100)
    f = steppe.function(lambda x: x * int(draw()))
    twin = np.random.default_rng(0)
    with pytest.warns(steppe.UntracedWarning):
        assert [f(xp.array(1)).item() for _ in range(5)] == [twin.integers(100) for _ in range(5)]


def test_a_logger_that_is_turned_up_later_is_heard(caplog):
    logger = logging.getLogger("steps")
    f = steppe.function(lambda x: logger.debug("step") or x)
    for level in (logging.INFO, logging.DEBUG):
        with caplog.at_level(level, "steps"):
            f(xp.array(1)), f(xp.array(1))
    assert caplog.messages == ["step", "step"]


def test_an_output_may_be_stored_by_one_function_and_read_by_another():
    box = Box(hidden=None)

    def encode(x):
        box.hidden = 2 * x

    f = Counted(lambda x: encode(x) or box.hidden + 1)
    assert [(f(xp.array(i)).item(), box.hidden.item()) for i in range(5)][2:] == [
        (5, 4),
        (7, 6),
        (9, 8),
    ]
    assert f.traces <= 2


def test_a_call_that_fails_leaves_no_traced_tensor_behind():
    box = Box(total=xp.zeros(()))

    @steppe.function
    def add(i):
        box.total = box.total + xp.ones(2)[i]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises(IndexError):
            add(xp.array(5))
        add(xp.array(1))
    assert box.total.item() == 1


def test_an_earlier_outputs_shape_matters_only_if_it_is_asked_for():
    box = Box(kept=xp.ones(1))

    def keep(x):
        box.kept = x

    def rows_before(x):
        rows = box.kept.shape[0]
        keep(x)
        return xp.array(rows)

    total, lengths = Counted(lambda x: keep(x) or xp.sum(box.kept)), [2, 2, 3, 3, 2, 3]
    assert [total(xp.ones(n)).item() for n in lengths] == lengths
    assert total.traces == 2
    with pytest.warns(steppe.UntracedWarning):
        f = steppe.function(rows_before)
        assert [f(xp.ones(n)).item() for n in lengths] == [3, *lengths[:-1]]


def test_the_finalisers_of_other_garbage_are_no_effect_of_a_call():
    finalised = []

    class Cycle:
        def __del__(self):
            finalised.append(True)

    def allocating(x):
        return x * len([[] for _ in range(5000)])

    f = Counted(allocating)
    gc.collect()
    garbage = Cycle()
    garbage.itself = garbage
    del garbage
    assert [f(xp.ones(())).item() for _ in range(3)] == [5000] * 3
    assert f.traces == 1
    assert gc.isenabled()


def test_a_count_that_is_not_taken_from_is_no_effect():
    class Numbered:
        numbers = itertools.count()

        def scale(self, x, name):
            return x * getattr(self, name) * next(iter([2])) + (0 if name else next(self.numbers))

    owner = Numbered()
    owner.rate, f = 3, Counted(owner.scale)
    for i in range(6):
        assert f(xp.array(i), "rate").item() == 6 * i
        next(owner.numbers)
    assert f.traces == 1


class Part:
    def __init__(self, owner):
        self._owner = owner

    def doubled(self):
        return 2 * self._owner.x


class Whole:
    def __init__(self, x):
        self.x, self.parts = x, [Part(self)]


def test_objects_that_refer_to_each_other_are_made_by_each_call():
    box = Box()

    def fn(x):
        box.x, box.whole, box.part = x, Whole(x + 1), Part(box)
        return Whole(x + 2)

    f = Counted(fn)
    for i in range(6):
        whole = f(xp.array(i))
        assert whole.parts[0]._owner is whole and box.part._owner is box
        found = [part.doubled() for part in (box.part, *box.whole.parts, *whole.parts)]
        assert shown(found) == [2 * i, 2 * i + 2, 2 * i + 4]
    assert f.traces == 1


def test_names_made_for_eval_are_the_calls_own():
    box = Box(rate=1)

    def fn(x):
        names = {"box": box, "whole": Whole(x)}
        names["cycle"] = Part(names)
        return eval("cycle._owner and whole.parts[0].doubled() * box.rate", names)

    f = Counted(fn)
    for i in range(8):
        box.rate = 1 + i // 4
        assert f(xp.array(i)).item() == 2 * i * box.rate
    assert f.traces == 2
