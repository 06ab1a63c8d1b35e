"""The manual stays true: its snippets run, and its links lead somewhere.

The C++ programs need the installed library, and so run in `make install-check`.
"""

import re

import pytest
from pages import (
    PAGES,
    ROOT,
    programs,
    quoted_file,
    run_commands,
    run_python,
    snippets,
    users_commands,
)


def pages_with(find):
    chosen = [page for page in PAGES if find(page)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pages_with(lambda page: programs(page, "python"))
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path):
    run_python(page, tmp_path)


@pages_with(users_commands)
def test_a_pages_commands_run(page, tmp_path):
    run_commands(page, tmp_path)


@pages_with(lambda page: any(map(quoted_file, snippets(page, r"\w+"))))
def test_an_excerpt_is_in_its_file(page):
    for snippet in filter(quoted_file, snippets(page, r"\w+")):
        words = " ".join(snippet.partition("\n")[2].split())
        assert words in " ".join(quoted_file(snippet).read_text().split())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pages_with(lambda page: True)
def test_links_and_make_targets_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    targets = " ".join(re.findall(r"^([a-z -]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    named = re.findall(r"(?:`|^)make ([a-z-]+)", "\n".join(code_in(page)), re.MULTILINE)
    assert set(named) <= set(targets.split())


def code_in(page):
    return snippets(page, "sh") + re.findall(r"`[^`\n]+`", page.read_text())


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert [
        page.name for page in others if f"({page.relative_to(ROOT)})" not in readme.read_text()
    ] == []


def test_a_folder_includes_only_those_that_the_manual_lists_before_it():
    order = re.findall(r"^\| `src/(\w+)/` \|", (ROOT / "CONTRIBUTING.md").read_text(), re.MULTILINE)
    assert sorted(order) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    for position, folder in enumerate(order):
        for path in (ROOT / "src" / folder).rglob("*.[ch]*"):
            included = re.findall(r'#include "(\w+)/', path.read_text())
            assert set(included) <= {"steppe", *order[: position + 1]}, path
