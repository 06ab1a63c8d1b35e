"""The page of a profile and of a diff, in a real browser. `make page-check` runs this."""

import copy
import json
import shutil
import time

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import steppe
import steppe.numpy as xp
from steppe.profiler import Profile, diff, span
from steppe.profiler._format import parse

AWKWARD_NAMES = [
    "</script><img src=x onerror=\"document.title='ran'\">",
    "</title></pre></noscript><b id=made>",
    "<!--<script>",
    "\"'`${1}&amp;\\",
    "__proto__",
    "constructor",
    "\u200f\u05e9\u05dc",
]
LAYERS = "Layers and lines"


@pytest.fixture(scope="module")
def run():
    weights = steppe.Variable(np.ones((64, 64), "float32"))

    @steppe.function
    def step(x):
        with steppe.GradientTape() as tape:
            loss = xp.sum(xp.tanh(x @ weights))
        weights.assign(weights - 1e-3 * tape.gradient(loss, weights))

    with steppe.profile() as profile:
        for _ in range(30):
            with span("input", "reader"):
                time.sleep(0.01)
            step(np.ones((32, 64), "float32"))
    return profile.data


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    assert program, "These checks need Chromium or Chrome."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_context(offline=True)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Opens the page of one run, or of two. It must log nothing, and ask for no other file."""
    faults, path = [], tmp_path / "page.html"
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(error.stack),
        "request": lambda request: request.url == path.as_uri() or faults.append(request.url),
    }

    def show(*runs, width=1280):
        profiles = [Profile(parse(json.dumps(own).encode(), "a run")) for own in runs]
        (diff(*profiles) if len(runs) == 2 else profiles[0]).save_html(path)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(path.as_uri())
        assert not faults
        tab.wait_for_selector("body:not(:has(.plot:empty))")
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def section(page, title):
    return page.locator(f'section[aria-label="{title}"]')


def column(table, number):
    return table.locator(f"tbody td:nth-child({number})").all_text_contents()


def layer_table(page):
    return section(page, LAYERS).locator(".table").first


def with_layers(run, seconds_by_layer, **fields):
    """Each does 1 GFLOP over 100 MB, on a machine of 100 GFLOP/s and 10 GB/s."""
    product = next(kernel for kernel in run["kernels"] if kernel["flops"])
    product = product | {"backward": False, "flops": 1e9, "memory_bytes": 1e8} | fields
    return run | {
        "kernels": [product | {"layer": k, "seconds": v} for k, v in seconds_by_layer.items()],
        "machine": run["machine"] | {"peak_flops": {"float32": 1e11}, "bytes_per_second": 1e10},
    }


def test_a_run_has_its_finding_first_and_marks_in_each_chart(run, show):
    page = show(run)
    assert (
        run["findings"][0]["cause"].replace("`", "") in page.locator("section").first.inner_text()
    )
    for chart in ("shares", "timeline", "memory", "roofline", "steps"):
        assert page.locator(f"[data-block={chart}] .mark").count() >= 2, chart
    assert page.locator("[data-block=memory] .peak").count() == 2
    assert "reader" in section(page, "Input, callbacks and other activities").inner_text()
    assert "float32(32, 64)" in section(page, "Functions").inner_text()
    assert run["setting"]["cpu"] in section(page, "Setting").text_content()


def test_the_timeline_tells_what_is_under_the_pointer_or_the_keys(run, show):
    page = show(run)
    timeline = page.locator("[data-block=timeline] svg")
    timeline.hover()
    middle = page.locator(".tip").inner_text()
    assert " to " in middle and "%" in middle
    timeline.press("ArrowRight")
    assert page.locator(".tip").inner_text() != middle
    page.mouse.move(0, 0)
    assert page.locator(".tip").is_hidden()


def test_the_table_and_the_roofline_agree_with_the_counts(run, show):
    page = show(with_layers(run, {"at the peak": 0.01, "a quarter": 0.04}))
    row = layer_table(page).locator("tbody tr").first.locator("td").all_text_contents()
    assert row == ["a quarter", "40.0 ms", "", "80%", "25.0", "25%", "2.50", "float32"]
    # At 10 FLOPs a byte and 100 GFLOP/s, the faster layer sits in the roof's corner.
    mark = page.locator("[data-block=roofline] .mark").last.evaluate(
        "mark => { const b = mark.getBBox(); return [b.x + b.width / 2, b.y + b.height / 2]; }"
    )
    corner = page.locator(".roof").get_attribute("d").partition("L")[2].partition("H")[0]
    assert mark == pytest.approx([float(part) for part in corner.split(",")], abs=0.1)


def test_tables_sort_by_value_and_filter(run, show):
    seconds = {"dense_10": 9e-3, "dense_9": 2.0, "lstm": 0.1, "Embedding": 5e-4}
    table = layer_table(show(with_layers(run, seconds)))
    table.get_by_role("button", name="Forward").click()
    assert column(table, 2) == ["2.00 s", "100 ms", "9.00 ms", "500 µs"]
    table.get_by_role("button", name="Forward").press("Enter")
    assert column(table, 2) == ["500 µs", "9.00 ms", "100 ms", "2.00 s"]
    assert table.locator("[aria-sort=ascending]").text_content() == "Forward"
    table.get_by_role("button", name="Layer").press("Space")
    assert column(table, 1) == ["dense_9", "dense_10", "Embedding", "lstm"]
    table.locator("input").fill("DENSE")
    assert column(table, 1) == ["dense_9", "dense_10"]
    table.locator("input").fill("(")
    assert column(table, 1) == [] and "No row matches" in table.inner_text()


def test_20000_rows_are_all_within_reach_but_few_are_drawn(run, show):
    page = show(with_layers(run, {f"layer_{i}": 1 + i for i in range(20_000)}))
    assert page.locator("body *").count() < 3000
    table = layer_table(page)
    table.get_by_text("Show more").click()
    assert "210 of 20,000 rows" in table.text_content()
    table.locator("input").fill("layer_12345")
    assert column(table, 1) == ["layer_12345"]


def test_a_diff_shows_both_runs(run, show):
    before = with_layers(run, {"same": 1.0, "doubled": 1.0})
    after = copy.deepcopy(with_layers(run, {"same": 1.0, "doubled": 2.0}))
    after["kernels"][1]["flops"] *= 2
    after["phases"]["compute"] += 1
    after["setting"]["keras"] = "9.9"
    page = show(before, after)
    verdict = page.locator("section").first.inner_text()
    assert diff(Profile(before), Profile(after)).verdict() in verdict and "doubled" in verdict
    assert "9.9" in column(section(page, "What differs"), 4)
    row = section(page, "Change by layer or line").locator("tbody tr").first.locator("td")
    expected = ["doubled", "1.00 s", "2.00 s", "+1.00 s", "+1.00 s", "", "2.00\xd7", "2.00\xd7"]
    assert row.all_text_contents() == expected
    assert page.locator("[data-block=timeline] svg").count() == 2
    for label in ("before", "after"):
        marks = [
            page.locator(f"[data-block={chart}] .mark.{label}").count()
            for chart in ("memory", "roofline", "steps")
        ]
        assert marks == [2, 2, 29]


def test_a_run_saved_midway_has_no_roofs_and_cached_products_have_a_column(run, show):
    midway = with_layers(run, {"cached": 1.0}, memory_bytes=0) | {"outcome": "running"}
    midway["machine"] |= {"peak_flops": {"float32": 0}, "bytes_per_second": 0}
    roofline = section(show(midway), "Roofline")
    assert (roofline.locator(".mark").count(), roofline.locator(".roof").count()) == (1, 0)
    assert "in cache" in roofline.text_content()
    assert "only when a profile ends" in roofline.text_content()


def test_a_profile_of_nothing_says_so(run, show):
    with steppe.profile() as empty:
        pass
    assert "No steppe program ran" in show(empty.data).locator("section").first.inner_text()
    assert "Cannot compare" in show(empty.data, run).locator("section").first.inner_text()


def renamed(value, name, key=""):
    """With `name` for every string that a file may choose, and among the keys that it may."""
    if isinstance(value, dict):
        own = {field: renamed(item, name, field) for field, item in value.items()}
        is_open = key in ("phases", "setting", "peak_flops")
        return own | {name: next(iter(own.values()))} if is_open else own
    if isinstance(value, list):
        return [renamed(item, name) for item in value]
    return name if isinstance(value, str) and key not in ("format", "phase") else value


@pytest.mark.parametrize("name", [" ".join(AWKWARD_NAMES), "__proto__"], ids=["markup", "key"])
def test_names_stay_text(run, show, name):
    awkward = renamed(run, name) | {"command": [name]}
    for runs in ([awkward], [run, awkward]):
        page = show(*runs)
        assert page.locator("h1").text_content() == name and page.title().endswith(name)
        assert page.locator("img, #made").count() == 0 and page.locator("script").count() == 2
        assert name in page.locator(".legend bdi").all_text_contents()
        assert name in page.locator("td").all_text_contents()
        assert name in page.locator("dt").all_text_contents()
        page.locator("[data-block=roofline] svg").hover()
        assert page.locator(".tip").is_visible() and page.locator(".tip img").count() == 0


def test_invisible_characters_are_spelled_out(run, show):
    page = show(run | {"command": ["a\ud800b\u202ec\x00"]})
    assert page.locator("h1").text_content() == r"a\ud800b\u202ec\x00"


@pytest.mark.parametrize("factor", [0, 1e-310, 1e17])
def test_extreme_numbers_are_drawn(run, show, factor):
    extreme = json.loads(json.dumps(run), parse_float=lambda text: float(text) * factor)
    extreme["seconds"] = extreme["seconds"] or 1.0
    extreme["timeline"]["interval_seconds"] = extreme["timeline"]["interval_seconds"] or 1.0
    text = show(extreme).locator("main").text_content()
    assert "NaN" not in text and "undefined" not in text and LAYERS in text


def test_it_fits_a_phone_and_follows_the_dark_setting(run, show):
    for runs in ([run], [run, renamed(run, "long" * 100)]):
        page = show(*runs, width=360)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    colours = set()
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_without_scripts_the_summary_is_there_as_text(run, browser, tmp_path):
    Profile(run | {"summary": AWKWARD_NAMES[1]}).save_html(tmp_path / "page.html")
    page = browser.browser.new_page(java_script_enabled=False, offline=True)
    page.goto((tmp_path / "page.html").as_uri())
    assert page.locator("pre").text_content() == AWKWARD_NAMES[1]
