"""On a machine with a GPU: python bench/gpu.py

Builds with no network, runs the CUDA tests, runs compute-sanitizer on a few, and prints the table.
Needs nvcc, CMake, Ninja, pybind11, CuPy, torch, JAX and the test extra.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def build_and_test(folder):
    import pybind11

    def run(*command):
        paths = os.pathsep.join([folder, str(ROOT), os.environ.get("PYTHONPATH", "")])
        subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": paths}, check=True)

    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CUDA_ARCHITECTURES": "native",
        "PYINVERSE_CUDA": "ON",
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
    }
    run(
        "cmake",
        "-S",
        ".",
        "-B",
        folder,
        "-G",
        "Ninja",
        *(f"-D{k}={v}" for k, v in settings.items()),
    )
    run("cmake", "--build", folder)
    run(sys.executable, "-c", "import pyinverse; assert pyinverse.backend_info().cuda")
    tests = sys.executable, "-m", "pytest", "-q", "tests/test_cuda.py", "tests/test_stand_in.py"
    run(*tests)
    for tool in ("memcheck", "racecheck"):
        few = "(cholesky and f32) or (many_tiles and f32 and shape3) or (sampler and network)"
        run("compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *tests, "-k", few)
    run(sys.executable, __file__, "--table")


def seconds_of(call):
    import cupy

    from pyinverse.experiments.timing import median_seconds

    return median_seconds(lambda: (call(), cupy.cuda.Device().synchronize()))


def convolutions():
    import cupy
    import torch
    from cupyx.scipy import fft

    import pyinverse as pi

    for batch, n, taps in [
        (200_000, 200, 60),
        (46_010, 500, 500),
        (4096, 16384, 31),
        (4096, 16384, 255),
        (512, 131072, 4096),
        (1, 2**26, 1024),
    ]:
        x, kernel = (cupy.random.standard_normal(shape, "f") for shape in ((batch, n), taps))
        A, size = pi.Convolution(kernel, n), fft.next_fast_len(n + taps - 1)
        gains = fft.rfft(kernel, size)
        tensors = torch.from_dlpack(x), torch.from_dlpack(gains)
        peers = {
            "CuPy": lambda x=x, s=size, g=gains: fft.irfft(fft.rfft(x, s) * g, s),
            "torch": lambda s=size, t=tensors: torch.fft.irfft(torch.fft.rfft(t[0], s) * t[1], s),
        }
        result = A(x)
        assert abs(peers["CuPy"]()[:, : n + taps - 1] - result).max() < 1e-4 * abs(result).max()
        yield f"convolve {batch}, {n}, {taps}", lambda A=A, x=x: A(x), peers, 2, result.copy


def factorisations():
    import cupy
    import torch

    from pyinverse import linalg

    for count, n in [(1_000_000, 10), (200_000, 32)]:
        root, b = (
            cupy.random.standard_normal(shape, "f") for shape in ((count, n, n), (count, n, 1))
        )
        a = root @ root.swapaxes(1, 2) / n + cupy.eye(n, dtype="f")
        tensors = torch.from_dlpack(a), torch.from_dlpack(b)
        peers = {
            "CuPy": lambda a=a, b=b: cupy.linalg.solve(a, b),
            "torch": lambda t=tensors: torch.cholesky_solve(t[1], torch.linalg.cholesky(t[0])),
        }
        assert abs(peers["CuPy"]()[..., 0] - linalg.cholesky(a).solve(b[..., 0])).max() < 1e-3
        yield (
            f"cholesky {count}, {n}",
            lambda a=a, b=b: linalg.cholesky(a).solve(b[..., 0]),
            peers,
            2,
            None,
        )


def samplers():
    import cupy
    import jax
    import numpy as np

    import pyinverse as pi
    from pyinverse.experiments import datasets

    from chains import jax_chain, random_network

    for width, steps, target in [(64, 1000, 3), (2000, 50, 1)]:
        pairs, noise, network = (
            datasets.timeseries(4000, 0),
            datasets.timeseries_noise(),
            random_network(width),
        )
        Y, start = pairs.Y.astype("f"), np.zeros((4000, 10), "f")
        compiled = jax_chain(network, pairs.A, Y, 0.008, "simpson", steps)
        arguments = pairs.A, cupy.asarray(Y), network, noise, steps, 1
        options = {"warmup": 0, "start": cupy.asarray(start), "step_size": 0.008}
        inputs = jax.random.key(0), start, noise.var.astype("f")
        peers = {"JAX": lambda f=compiled, i=inputs: jax.block_until_ready(f(*i))}
        yield (
            f"mala, width {width}",
            lambda a=arguments, o=options: pi.mala(*a, **o),
            peers,
            target,
            None,
        )


def print_table():
    import warnings

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import cupy

    warnings.filterwarnings("ignore", "The chains have not mixed")
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), "float32, median ms")
    print("| Case | Ours | Peers | Copy | Ratio | Target |\n|---|---|---|---|---|---|")
    for cases in (convolutions, factorisations, samplers):
        for name, call, peers, target, copy in cases():
            ours, times = seconds_of(call), {peer: seconds_of(f) for peer, f in peers.items()}
            listed = ", ".join(f"{peer} {1e3 * seconds:.3g}" for peer, seconds in times.items())
            floor = f"{1e3 * seconds_of(copy):.3g}" if copy else ""
            print(
                f"| {name} | {1e3 * ours:.3g} | {listed} | {floor} | "
                f"{min(times.values()) / ours:.1f} | {target} |"
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["--table"]:
        print_table()
    else:
        with tempfile.TemporaryDirectory() as build_folder:
            build_and_test(build_folder)
