import functools
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pyinverse as pi

from oracles import assert_close
from recordings import BLUR as KERNEL
from recordings import blurred, bursts, drifting, observed, spikes, staircase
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
    found = fingerprint(pi.load(VERSION_1 / f"{name}.pyinv"))
    # What rounding left of a zero depends on the BLAS.
    rounding = np.finfo(float).eps * np.abs(expected).max()
    assert_close(*(np.where(np.abs(v) < rounding, 0, v) for v in (found, expected)), 1e-9)


@pytest.fixture(params=["file", "pickle"])
def copied(request, tmp_path):
    def through_a_file(obj):
        pi.save(obj, tmp_path / "model")
        return pi.load(tmp_path / "model")

    return (
        through_a_file if request.param == "file" else lambda obj: pickle.loads(pickle.dumps(obj))
    )


@pytest.mark.parametrize(
    ("cov", "shape"),
    [
        (pi.SpectralCov([0, 0.1, 0.5], [9, 1, 2], resolution=3000), (8,)),
        (pi.SpectralCov([0, 0.5], [3, 1], 2, stripes=[0, 2]), (3, 4)),
    ],
    ids=["lines", "stripes"],
)
def test_spectra(copied, cov, shape):
    assert repr(copied(cov)) == repr(cov)
    assert np.array_equal(copied(cov).to_dense(shape), cov.to_dense(shape))


@pytest.mark.parametrize(
    "prior",
    [pi.AdaptivePrior(), pi.AdaptivePrior(8), pi.PositivePrior(), pi.PositivePrior(9, 1.5)],
    ids=repr,
)
def test_priors_keep_their_settings_and_what_they_leave_open(copied, rng, prior):
    y = observed(rng, spikes(rng, 300))
    expected = pi.deconvolve(y, KERNEL, prior).x
    assert np.array_equal(pi.deconvolve(y, KERNEL, copied(prior)).x, expected)


@functools.cache
def chosen(kind):
    """The data, the options and the result of a call that chooses its own model."""
    rng = np.random.default_rng(0)
    gaussian, notes = observed(rng, np.stack([drifting(rng, 500), bursts(rng, 500)]))
    pair = np.stack([gaussian, 30 * notes])
    y, options = {
        "linear": (gaussian, {}),
        "hum": (observed(rng, drifting(rng, 4000)) + np.sin(1.2 * np.arange(4000)), {}),
        "adaptive": (notes, {}),
        "tv": (observed(rng, staircase(rng, 500)), {"prior": "tv"}),
        "counts": (rng.poisson(blurred(200 * spikes(rng, 500) + 5)), {"prior": "positive"}),
        "clicks": (gaussian + 5 * np.eye(500)[99], {"noise": "student"}),
        "baseline": (notes + 3, {"baseline": "linear"}),
        "bounds": (gaussian, {"prior": "stationary", "bounds": (-1.5, None)}),
        "groups": (pair, {}),
        "own gaps": (pair[:, 100:300], {"mask": rng.random((2, 200)) > 0.05}),
    }[kind]
    return y, options, pi.deconvolve(y, KERNEL, **options)


@pytest.mark.parametrize(
    "kind",
    [
        "linear",
        "hum",
        "adaptive",
        "tv",
        "counts",
        "clicks",
        "baseline",
        "bounds",
        "groups",
        "own gaps",
    ],
)
def test_results_of_each_kind(copied, kind):
    y, options, result = chosen(kind)
    loaded = copied(result)
    assert str(loaded) == str(result)
    assert loaded.diagnostics == result.diagnostics
    for name in ("x", "std", "baseline"):
        assert np.array_equal(getattr(loaded, name), getattr(result, name))
    first, second = (
        pi.deconvolve(y, KERNEL, **options | {"prior": own.prior, "noise": own.noise})
        for own in (result, loaded)
    )
    assert np.array_equal(second.x, first.x)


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
