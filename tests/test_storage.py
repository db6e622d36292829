import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pyinverse as pi

from oracles import assert_close
from saved_objects import BLUR, X, Y, fingerprint, objects

OBJECTS, VERSION_1 = objects(), Path(__file__).parent / "saved_v1"


@pytest.mark.parametrize("name", OBJECTS)
def test_round_trip(name, tmp_path):
    pi.save(OBJECTS[name], tmp_path / "model")
    loaded = pi.load(tmp_path / "model")
    assert type(loaded) is type(OBJECTS[name])
    assert_close(fingerprint(loaded), fingerprint(OBJECTS[name]))


@pytest.mark.parametrize(
    ("name", "expected"), json.loads((VERSION_1 / "expected.json").read_text()).items()
)
def test_version_1_still_opens(name, expected):
    assert_close(fingerprint(pi.load(VERSION_1 / f"{name}.pyinv")), expected, 1e-9)


def test_a_saved_estimator_learns_on_and_holds_no_example(tmp_path):
    pi.save(pi.LMMSE(BLUR, "model", 0).partial_fit(Y[:40], X[:40]), tmp_path / "model")
    assert X[7].tobytes() not in (tmp_path / "model").read_bytes()
    continued = pi.load(tmp_path / "model").partial_fit(Y[40:], X[40:])
    assert_close(continued.coef_, pi.LMMSE(BLUR, "model", 0).fit(Y, X).coef_, 1e-12)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    pi.save(BLUR, tmp_path / "model")
    with pytest.raises(TypeError, match="DenoiserPrior cannot be saved"):
        pi.save(pi.Patchwise(pi.DenoiserPrior(max, 1), 4), tmp_path / "model")
    assert pi.load(tmp_path / "model").mode == "same"
    assert len(list(tmp_path.iterdir())) == 1


def rewritten(source, target, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def test_newer_and_hostile_files(tmp_path):
    source, target, huge = VERSION_1 / "convolution.pyinv", tmp_path / "model", io.BytesIO()
    np.lib.format.write_array_header_2_0(
        huge, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    for change, compression, message in [
        (lambda n, b: b.replace(b'"version": 1', b'"version": 9'), 0, "version 9.*Upgrade"),
        (lambda n, b: huge.getvalue() if n == "0.npy" else b, 0, "does not match its header"),
        (lambda n, b: b.replace(b'"Convolution"', b'"eval"'), 0, "damaged"),
        (lambda n, b: b"[" * 100_000, 0, "damaged"),
        (lambda n, b: b, zipfile.ZIP_DEFLATED, "compressed"),
    ]:
        with pytest.raises(pi.FormatError, match=message):
            pi.load(rewritten(source, target, change, compression))


@pytest.mark.parametrize("name", ["product", "dae", "tikhonov"])
def test_damage_is_refused_or_harmless(name, tmp_path, rng):
    whole, path = (VERSION_1 / f"{name}.pyinv").read_bytes(), tmp_path / "model"
    expected = fingerprint(pi.load(VERSION_1 / f"{name}.pyinv"))
    for place in rng.integers(len(whole), size=150):
        path.write_bytes(whole[:place])
        with pytest.raises(pi.FormatError):
            pi.load(path)
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ rng.integers(1, 256)]) + whole[place + 1 :]
        )
        try:
            loaded = pi.load(path)
        except pi.FormatError:
            continue
        assert np.array_equal(fingerprint(loaded), expected)
