"""MAT, HDF5, FITS and audio files keep what lies beside their samples, or say that they do not."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.signal
import scipy.sparse
import soundfile
from astropy.io import fits

import pyinverse as pi

from cli_runner import run, scratch_folder  # noqa: F401
from oracles import assert_close_normwise

KERNEL = np.array([0.2, 0.5, 0.3])
Y = scipy.signal.convolve(
    pi.AutoregressiveCov([0.9], 0.05).sample(200, 6, rng=0), KERNEL[None], "same"
)
NOISE = "--noise-std 0.002"


@pytest.fixture(autouse=True)
def kernel_file(scratch_folder):  # noqa: F811
    np.save("k.npy", KERNEL)


def expected(values, taps=KERNEL):
    return pi.deconvolve(values, taps, noise=pi.IsotropicCov(std=0.002)).x


def save_v73(path, variables):
    """As MATLAB's save -v7.3: HDF5 behind a header, with the axes in reverse."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if scipy.sparse.issparse(value):
                node = file.create_group(name)
                node.update(
                    data=value.data, ir=np.uint64(value.indices), jc=np.uint64(value.indptr)
                )
                node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            else:
                node = file.create_dataset(name, data=np.atleast_2d(value).T)
            node.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "rb+") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("compressed", [False, True])
def test_a_mat_file_keeps_its_other_variables(compressed):
    others = {"rate": 8000, "site": "roof", "is_valid": True, "setup": {"gain": [1, 2]}}
    scipy.io.savemat("y.mat", {"y": Y.T, **others}, do_compression=compressed)
    assert "does not keep" not in run(f"deconvolve y.mat -k k.npy -o x.mat {NOISE}")
    assert scipy.io.whosmat("x.mat") == scipy.io.whosmat("y.mat")
    found = scipy.io.loadmat("x.mat", simplify_cells=True, spmatrix=False)
    assert (found["site"], found["setup"]["gain"].tolist()) == ("roof", [1, 2])
    assert_close_normwise(found["y"].T, expected(Y), 1e-9)
    assert "variable rate" in run(f"deconvolve y.mat -k k.npy -o x.npy {NOISE}")


def test_the_variables_of_a_v4_file_are_said_to_be_lost():
    scipy.io.savemat("y.mat", {"y": Y.T, "rate": 8000}, format="4")
    assert "keep the input's variable rate" in run(f"deconvolve y.mat -k k.npy -o x.mat {NOISE}")


def test_mat_v73():
    save_v73("y.mat", {"y": Y.T, "k": KERNEL, "rate": 8000.0})
    run(f"deconvolve y.mat:y -k y.mat:k -o x.mat {NOISE}")
    assert scipy.io.matlab.matfile_version("x.mat")[0] == 2
    with h5py.File("x.mat") as file:
        assert_close_normwise(file["y"][()], expected(Y), 1e-9)
        assert (file["y"].attrs["MATLAB_class"], file["rate"][0, 0]) == (b"double", 8000)


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
def test_sparse_matrices(save, rng):
    A = scipy.sparse.csc_array(np.triu(rng.normal(size=(7, 5))))
    X = rng.normal(size=(5, 60))
    observed = A @ X + 0.1 * rng.normal(size=(7, 60))
    save("d.mat", {"A": A, "X": scipy.sparse.csc_array(X), "Y": observed})
    run("fit -y d.mat:Y -x d.mat:X --matrix d.mat:A -o m.pyinv")
    run("apply m.pyinv d.mat:Y -o x.npy")
    wanted = pi.LMMSE(A.toarray(), noise="full").fit(observed.T, X.T).predict(observed.T)
    assert_close_normwise(np.load("x.npy").T, wanted, 1e-9)


def test_hdf5_keeps_a_datasets_name_and_attributes():
    with h5py.File("y.h5", "w") as file:
        file["run/trace"], file["run/time"] = Y, np.arange(200.0)
        file["run/trace"].attrs["units"] = "mV"
        file["run/time"].make_scale()
        file["run/trace"].dims[1].attach_scale(file["run/time"])
        file.attrs["operator"] = "Ada"
    assert "run/time, run/trace. Name one" in run("deconvolve y.h5 -k k.npy -o x.h5", 1)
    assert "dataset run/time" in run(f"deconvolve y.h5:/run/trace -k k.npy -o x.h5 {NOISE}")
    with h5py.File("x.h5") as file:
        assert_close_normwise(file["run/trace"][()], expected(Y), 1e-9)
        assert (file["run/trace"].attrs["units"], file.attrs["operator"]) == ("mV", "Ada")


def test_a_file_behind_a_link_is_an_input_too():
    with h5py.File("store.h5", "w") as store, h5py.File("y.h5", "w") as file:
        store["y"] = Y
        file["y"] = h5py.ExternalLink("store.h5", "y")
    assert "also an input" in run(f"deconvolve y.h5 -k k.npy -o store.h5 {NOISE}", 1)


@pytest.mark.parametrize("unit_type", [fits.ImageHDU, fits.CompImageHDU])
def test_fits_keeps_its_header_and_extensions(unit_type):
    counts = np.uint16(40000 + 4000 * Y[:, :20].repeat(3, axis=0))
    header = fits.Header({"OBJECT": "M31", "CRPIX1": 10.5, "CDELT1": 0.1, "CUNIT1": "arcsec"})
    flags = fits.ImageHDU(counts[::-1], name="DQ")
    units = [fits.PrimaryHDU(), unit_type(counts, header, name="SCI"), flags]
    fits.HDUList(units).writeto("y.fits", checksum=True)
    taps = np.outer(KERNEL, KERNEL)
    fits.writeto("k.fits", taps)
    fits.writeto("fine.fits", taps, fits.Header({"CDELT1": 0.025 / 3600, "CUNIT1": "deg"}))
    assert "SCI, DQ. Name one" in run("deconvolve y.fits -k k.fits -o x.fits", 1)
    assert "0.1 arcsec" in run("deconvolve y.fits:sci -k fine.fits -o x.fits", 1)
    assert "warning" not in run(f"deconvolve y.fits:1 -k k.fits -o x.fits {NOISE}")
    with fits.open("x.fits", checksum=True, memmap=False) as found:
        assert (found["SCI"].header["OBJECT"], found["SCI"].header["CRPIX1"]) == ("M31", 10.5)
        assert_close_normwise(found["SCI"].data.astype(float), expected(counts, taps), 1e-9)
        assert np.array_equal(found["DQ"].data, counts[::-1])
    assert "FITS header" in run(f"deconvolve y.fits:SCI -k k.fits -o x.npy {NOISE}")


def test_a_fits_spectrum_keeps_its_header():
    fits.writeto("y.fits", Y[0].astype(np.float32), fits.Header({"CRVAL1": 400.0}))
    run(f"deconvolve y.fits -k k.npy -o x.fits {NOISE}")
    assert fits.getval("x.fits", "CRVAL1") == 400
    assert_close_normwise(fits.getdata("x.fits").astype(float), expected(Y[0]), 1e-4)


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_a_recording_keeps_its_tags(suffix):
    with soundfile.SoundFile(f"y.{suffix}", "w", 8000, 1) as file:
        file.title, file.artist = "Première", "Ada"
        file.write(Y[0])
    for output in ("x.wav", "x.flac"):
        assert "warning" not in run(f"deconvolve y.{suffix} -k k.npy -o {output} {NOISE}")
        with soundfile.SoundFile(output) as file:
            assert (file.title, file.artist) == ("Première", "Ada")
    assert "title tag" in run(f"deconvolve y.{suffix} -k k.npy -o x.npy {NOISE}")


def test_chunks_that_are_not_kept_are_named():
    soundfile.write("y.wav", Y[0], 8000)
    content = Path("y.wav").read_bytes()[8:] + b"iXML" + struct.pack("<I", 4) + b"<a/>"
    Path("y.wav").write_bytes(b"RIFF" + struct.pack("<I", len(content)) + content)
    assert "'iXML' chunk" in run(f"deconvolve y.wav -k k.npy -o x.wav {NOISE}")


@pytest.mark.parametrize(("container", "status"), [("WAV", 0), ("RF64", 0), ("FLAC", 1)])
def test_a_truncated_recording_is_reported(container, status):
    path = Path("y.flac" if container == "FLAC" else "y.wav")
    soundfile.write(path, np.tile(Y.ravel(), 8), 8000, format=container)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "is truncated" in run(f"deconvolve {path} -k k.npy -o x.wav {NOISE}", status)


def test_no_kernel_scale_silences_a_recording():
    soundfile.write("y.wav", Y[0], 8000, "PCM_16")
    np.save("counts.npy", KERNEL * 30000)
    wanted = expected(soundfile.read("y.wav")[0])
    said = run(f"deconvolve y.wav -k counts.npy -o x.wav {NOISE}")
    assert "--normalize keeps the level" in said
    assert_close_normwise(soundfile.read("x.wav")[0] * 30000, wanted, 1e-4)
    assert "near silence" in run(f"deconvolve y.wav -k counts.npy -o x.flac {NOISE}", 1)
    run(f"deconvolve y.wav -k counts.npy -o x.flac --normalize {NOISE}")
    assert_close_normwise(soundfile.read("x.flac")[0], wanted, 1e-3)


def test_a_recording_takes_a_kernel_for_each_channel_at_its_own_rate():
    soundfile.write("y.wav", Y[:2].T, 8000, "DOUBLE")
    soundfile.write("k.wav", np.c_[KERNEL, KERNEL[::-1]], 8000, "DOUBLE")
    run(f"deconvolve y.wav -k k.wav -o x.wav {NOISE}")
    assert_close_normwise(
        soundfile.read("x.wav")[0].T, [expected(Y[0]), expected(Y[1], KERNEL[::-1])], 1e-9
    )
    Path("k.csv").write_text("time (ms),h\n0,0.2\n1,0.5\n2,0.3\n")
    assert "step of 1 ms" in run("deconvolve y.wav -k k.csv -o x.wav", 1)
