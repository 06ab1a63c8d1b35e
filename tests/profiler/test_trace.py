"""The trace for Perfetto, read by the rules of the trace-event format."""

import json
import time
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steppe
import steppe.numpy as xp
from steppe.profiler import Profile, diff, span
from steppe.profiler._trace import trace_events


@pytest.fixture(scope="module")
def run():
    weights = steppe.Variable(np.ones((64, 64), "float32"))

    @steppe.function
    def step(x):
        with steppe.GradientTape() as tape:
            loss = xp.sum(xp.tanh(x @ weights))
        weights.assign(weights - 1e-3 * tape.gradient(loss, weights))
        return loss

    with steppe.profile() as profile:
        for turn in range(20):
            with span("input", "reader"):
                time.sleep(0.001)
            with span("validation", "check"):
                if turn > 0:
                    step(np.ones((8, 64), "float32"))
            step(np.ones((32, 64), "float32"))
    return profile.data


def tracks(trace):
    """Each track's (depth, name, start, end) in nanoseconds. Fails if spans cross."""
    events = json.loads(json.dumps(trace, allow_nan=False))["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found, stacks = defaultdict(list), defaultdict(list)
    for event in (e for e in events if e["ph"] == "X"):
        start, length = int(event["ts"] * 1000), int(event["dur"] * 1000)
        stack = stacks[event["tid"]]
        while stack and stack[-1] <= start:
            stack.pop()
        assert length >= 0 and (not stack or start + length <= stack[-1])
        found[names[event["tid"]]].append((len(stack), event["name"], start, start + length))
        stack.append(start + length)
    return found


def with_events(run, events):
    stored = [[phase, name, float(f"{a:.10g}"), float(f"{b:.10g}")] for phase, name, a, b in events]
    return tracks(trace_events([run | {"events": stored, "functions": []}]))


def test_every_event_is_a_span_within_the_one_that_holds_it(run):
    spans = tracks(trace_events([run]))["Events"]
    assert len(spans) == len(run["events"])
    reading = [end - start for _, name, start, end in spans if name == "input: reader"]
    assert len(reading) == 20 and min(reading) >= 1e6
    depths = [depth for depth, name, *_ in spans if name == "compute: step"]
    assert (depths.count(0), depths.count(1)) == (20, 19)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.floats(0, 1e5), st.lists(st.floats(1e-2, 1), min_size=1, max_size=5))
def test_rounding_does_not_change_what_holds_what(run, start, lengths):
    events = []
    for length in lengths:
        events += [
            ("compute", "first", start, length / 3),
            ("compute", "last", start + length / 3, 2 * length / 3),
            ("callbacks", "outer", start, length),
        ]
        start += length
    found = with_events(run, events)
    assert list(found) == ["Events"]
    assert [own[:2] for own in found["Events"]] == len(lengths) * [
        (0, "callbacks: outer"),
        (1, "compute: first"),
        (1, "compute: last"),
    ]


def test_spans_that_really_cross_keep_their_times_on_another_track(run):
    found = with_events(run, [("input", "a", 1, 2), ("callbacks", "b", 2, 3)])
    assert found["Events"] == [(0, "input: a", 1e9, 3e9)]
    assert found["Overlapping events"] == [(0, "callbacks: b", 2e9, 5e9)]


def test_startup_ends_where_the_first_step_begins(run):
    found = with_events(run, [("startup", "", 0, 3), ("compute", "step", 2, 2)])
    assert found == {"Events": [(0, "startup", 0, 2e9), (0, "compute: step", 2e9, 4e9)]}


def test_the_mean_step_adds_up_at_each_depth(run):
    spans = tracks(trace_events([run]))["Mean run of step (not a timeline)"]
    step = next(function for function in run["functions"] if function["name"] == "step")
    assert spans[0][1] == "step, mean of 39"
    assert [name for depth, name, *_ in spans if depth == 1] == ["forward", "backward"]
    assert any(name.startswith("test_trace.py:") for depth, name, *_ in spans if depth == 2)
    assert "product float32" in [name for depth, name, *_ in spans if depth == 3]
    for level in range(4):
        seconds = sum(end - start for depth, _, start, end in spans if depth == level) / 1e9
        assert seconds == pytest.approx(step["seconds"] / 39, abs=1e-9 * len(spans))


def test_counters_cover_a_run_whose_events_were_dropped(run):
    counters = [e for e in trace_events([run | {"events": []}])["traceEvents"] if e["ph"] == "C"]
    memory = [e["args"]["resident"] * 1e6 for e in counters if e["name"].startswith("Memory")]
    assert memory == pytest.approx(run["timeline"]["resident_bytes"])
    shares = [e["args"] for e in counters if e["name"].startswith("Share")]
    assert [sum(own.values()) for own in shares] == pytest.approx([100] * len(memory), abs=0.1)
    assert max(own["input"] for own in shares) > 0


def test_a_diff_has_a_process_for_each_run(run, tmp_path):
    odd = Profile(run | {"command": ["train.py", "\ud800"]})
    diff(Profile(run), odd).save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    assert names == {1: "before: steppe", 2: "after: train.py ?"}
    threads = [{e["tid"] for e in events if e["ph"] == "X" and e["pid"] == pid} for pid in names]
    assert all(threads) and not threads[0] & threads[1]


def test_a_profile_of_nothing_has_only_its_startup():
    with steppe.profile() as profile:
        pass
    found = tracks(trace_events([profile.data]))
    assert {name for spans in found.values() for _, name, *_ in spans} <= {"startup"}
