"""A write never replaces an input, and one that fails leaves nothing behind."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile

import pyinverse as pi
from pyinverse import files

from cli_runner import run, scratch_folder  # noqa: F401

resource = pytest.importorskip("resource", reason="these failures are staged as on POSIX")
Y = np.random.default_rng(0).uniform(0.4, 0.6, size=(40, 60))
COMMAND = "deconvolve y.npy -k k.npy --noise-std 0.01"


@pytest.fixture(autouse=True)
def inputs(scratch_folder):  # noqa: F811
    np.save("y.npy", Y)
    np.save("k.npy", [0.1, 0.8, 0.1])


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextmanager
def room_for(size):
    """A write past `size` bytes of a file fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "spelling",
    ["./y.npy", "none/../y.npy", "here/y.npy", "soft.npy", "hard.npy", "a/b/../../k.npy"],
)
@pytest.mark.parametrize("option", ["-o", "-o x.npy --std"])
def test_no_spelling_of_a_path_replaces_an_input(option, spelling):
    os.symlink(".", "here")
    os.symlink("y.npy", "soft.npy")
    os.link("y.npy", "hard.npy")
    before = contents()
    assert "also an input" in run(f"{COMMAND} {option} {spelling}", 1)
    assert contents() == before


def test_a_link_is_written_in_the_format_of_its_own_name():
    os.symlink("stored", "x.tsv")
    run(f"{COMMAND} -o x.tsv")
    assert np.loadtxt("stored", delimiter="\t").shape == Y.T.shape


def test_a_full_disk_is_one_line_of_error():
    run(f"{COMMAND} -o x.npy")
    pi.save(pi.LMMSE(pi.Identity(60), noise="isotropic").fit(Y + 0.1 * Y[::-1], Y), "m.pyinv")
    before = contents()
    for line in (f"{COMMAND} -o x.npy", "apply m.pyinv y.npy -o x.npy"):
        with room_for(1000):
            said = run(line, 1)
        assert said == "pyinverse: error: Cannot write x.npy: File too large.\n"
    assert contents() == before


@pytest.mark.filterwarnings("ignore:x.jpe?g has 8 bits")
@pytest.mark.parametrize("suffix", files.SUFFIXES)
def test_every_format_reports_a_full_disk(suffix):
    soundfile.write("y.wav", Y.ravel(), 8000)
    source = files.read(Path("y.wav" if suffix in (".wav", ".flac") else "y.npy"), files.Options())
    outputs = {Path(f"x{suffix}"): (np.array(source.values), files.Options())}
    files.write(outputs, source)
    before = contents()
    with pytest.raises(OSError, match=f"Cannot write x{suffix}: "), room_for(700):
        files.write(outputs, source)
    assert contents() == before


def test_if_one_output_fails_none_is_written():
    before = contents()
    assert "sample rate" in run(f"{COMMAND} -o x.npy --std s.wav", 1)
    assert contents() == before


def test_sigterm_leaves_no_scratch_files(monkeypatch):
    def terminated(descriptor):
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(os, "fsync", terminated)
    before = contents()
    with pytest.raises(SystemExit, match="143"):
        run(f"{COMMAND} -o x.npy")
    assert contents() == before
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_importing_loads_no_file_library():
    code = "import sys, pyinverse.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    libraries = {"astropy", "h5py", "imagecodecs", "pandas", "PIL", "soundfile", "tifffile"}
    assert libraries.isdisjoint(loaded)
