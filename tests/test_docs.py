"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import fewsense as fs
from fewsense.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """Python blocks share one namespace; commands run where a block shows them after a prompt."""
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in re.findall(r"(?ms)^```(python|console)\n(.*?)^```", page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            for line in re.findall(r"(?m)^\$ fewsense (.*)", code.replace("\\\n", " ")):
                assert main(shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "reference.md").read_text()
    commands = [name for name in app if not name.startswith("-")]
    names = [*fs.__all__, *fs.fit.__kwdefaults__, *commands]
    assert [name for name in names if not re.search(rf"`(fs\.)?{name}\b", text)] == []
