"""Runs the command line in this process, in a scratch folder."""

import io
import shlex
from contextlib import redirect_stderr, redirect_stdout

import pytest

from pyinverse.cli import main


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    """All that the command printed. A failure must print one line of error."""
    said = io.StringIO()
    with redirect_stdout(said), redirect_stderr(said):
        found = main(shlex.split(line))
    assert found == status, said.getvalue()
    assert said.getvalue().count("pyinverse: error:") == (status != 0)
    return said.getvalue()
