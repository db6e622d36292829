"""The manual's code runs, and names what exists."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import pyinverse as pi

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), flags=re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name
)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in code_of(page):
        if "import torch" in block:
            pytest.importorskip("torch")
        exec(block, names)
    assert names["pi"] is pi


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_has_every_public_name():
    pages = ("api", "operators", "estimators", "sampling")
    reference = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in pages)
    assert [name for name in pi.__all__ if not re.search(rf"[`.]{name}\b", reference)] == []


def test_the_photograph_example_gives_the_readmes_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(ROOT / "examples" / "deblur_photograph.py")
    claimed = re.findall(r"\| ([\d.]+) dB \|", PAGES[0].read_text("utf-8"))
    found = [names["snr"](image) for image in names["images"].values()]
    assert found == pytest.approx(list(map(float, claimed)), abs=0.5)


def test_the_speech_example(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", str(data)])
    names = runpy.run_path(ROOT / "examples" / "dereverberate_speech.py")
    assert (names["result"].x - names["sentence"]).std() < 0.6 * names["sentence"].std()
