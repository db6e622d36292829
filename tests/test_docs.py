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


def test_links_and_names():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    bases = {"BackendInfo", "BackendWarning", "Covariance", "Operator", "Prior", "SamplerState"}
    assert [name for name in pi.__all__ if name not in reference and name not in bases] == []


def test_the_photograph_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(ROOT / "examples" / "deblur_photograph.py")
    assert names["sharp"].x.shape == names["blurred"].shape


def test_the_speech_example(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", str(data)])
    names = runpy.run_path(ROOT / "examples" / "dereverberate_speech.py")
    assert (names["result"].x - names["sentence"]).std() < 0.6 * names["sentence"].std()
