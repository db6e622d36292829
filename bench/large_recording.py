"""Deconvolves a 4 GB recording, and reports the time and the peak memory.

    python bench/large_recording.py FOLDER make
    python bench/large_recording.py FOLDER alone | cluster | command

FOLDER needs 12 GB. Memory is resident memory: the kernel's high-water mark of each process, summed.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

import pyinverse as pi

KERNEL = np.append(1, 0.4 * 0.9 ** np.arange(63) * np.cos(np.arange(63)))
BLOCK = 1 << 20
CHECKED = slice(BLOCK - 100_000, BLOCK)  # It ends at a seam.


def make(folder, gigabytes):
    import scipy.signal  # Here, so that it does not count towards the memory of the others.

    rng = np.random.default_rng(0)
    blocks = int(gigabytes * (1 << 30)) // (4 * BLOCK)
    header = {"descr": "<f4", "fortran_order": False, "shape": (blocks * BLOCK,)}
    signal_state, blur_state = np.zeros(1), np.zeros(len(KERNEL) - 1)
    with open(folder / "y.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for number in range(blocks):
            white = rng.standard_normal((2, BLOCK), np.float32)
            x, signal_state = scipy.signal.lfilter([1], [1, -0.9], white[0], zi=signal_state)
            y, blur_state = scipy.signal.lfilter(KERNEL, [1], x, zi=blur_state)
            file.write((y + 0.3 * white[1]).astype(np.float32).data)
            if number == 0:
                np.save(folder / "truth.npy", x[CHECKED])
    np.save(folder / "kernel.npy", KERNEL)


def peak_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def alone(folder, prior):
    y = np.load(folder / "y.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(folder / "x.npy", "w+", y.dtype, y.shape)
    print(pi.deconvolve(y, KERNEL, prior, origin="causal", out=out))
    return 0


def command(folder, prior):
    from pyinverse.cli import main

    paths = [str(folder / f"{name}.npy") for name in ("y", "kernel", "x")]
    model = ["--origin", "causal", *(["--prior", prior] if prior else [])]
    main(["deconvolve", paths[0], "-k", paths[1], "-o", paths[2], *model])
    return 0


def read_block(path, start):
    return np.array(np.load(path, mmap_mode="r")[start : start + BLOCK])


class Target:
    """A .npy file that each worker opens for one write."""

    def __init__(self, path):
        self.path = path

    def __setitem__(self, index, values):
        np.load(self.path, mmap_mode="r+")[index] = values


def cluster(folder, prior):
    import dask.array
    from dask.distributed import Client, LocalCluster

    (length,) = np.load(folder / "y.npy", mmap_mode="r").shape
    np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (length,))
    read = dask.delayed(read_block, pure=True)
    y = dask.array.concatenate(
        [
            dask.array.from_delayed(read(folder / "y.npy", start), (BLOCK,), np.float32)
            for start in range(0, length, BLOCK)
        ]
    )
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as workers, Client(workers) as client:
        result = pi.deconvolve(y, KERNEL, prior, origin="causal")
        print(result)
        dask.array.store(result.x, Target(folder / "x.npy"), lock=False)
        peaks = [peak_bytes(pid) for pid in client.run(os.getpid).values()]
        print("Workers:", *(f"{peak / 1e9:.2f} GB" for peak in peaks))
        return sum(peaks)


if __name__ == "__main__":
    ways = {way.__name__: way for way in (alone, cluster, command)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("way", choices=["make", *ways])
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--prior", help="by default it is chosen from the data")
    options = parser.parse_args()
    if options.way == "make":
        make(options.folder, options.gigabytes)
    else:
        start = time.perf_counter()
        peak = ways[options.way](options.folder, options.prior) + peak_bytes(os.getpid())
        seconds = time.perf_counter() - start
        truth = np.load(options.folder / "truth.npy")
        error = np.load(options.folder / "x.npy", mmap_mode="r")[CHECKED] - truth
        snr = 10 * np.log10(truth.var() / np.mean(error**2))
        print(f"{options.way}: {seconds:.0f} s, peak memory {peak / 1e9:.2f} GB, {snr:.2f} dB")
