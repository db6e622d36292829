"""On a machine with a GPU: python bench/gpu.py

Builds with no network, runs the CUDA tests, runs compute-sanitizer on a few, and prints the table.
With --table it only prints that, for the installed build, and any words after it choose the rows.
Needs nvcc, CMake, Ninja, pybind11, CuPy, torch, JAX and the test extra.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

ROOT = Path(__file__).parents[1]
SANITIZED = (
    "(each_tile and f32) or whole_transforms or test_cholesky or banded or within_graphs "
    "or sweeps_in_float32"
)


def build_and_test(folder):
    """Returns whether every step passed. Only a failed build stops the later ones."""
    import pybind11

    paths = os.pathsep.join([folder, str(ROOT), os.environ.get("PYTHONPATH", "")])

    def run(*command, check=False):
        environment = os.environ | {"PYTHONPATH": paths}
        try:
            return not subprocess.run(command, cwd=ROOT, env=environment, check=check).returncode
        except FileNotFoundError:
            print(f"{command[0]} is not installed.", file=sys.stderr)
            return False

    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CUDA_ARCHITECTURES": "native",
        "PYINVERSE_CUDA": "ON",
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", ".", "-B", folder, "-G", "Ninja", *definitions, check=True)
    run("cmake", "--build", folder, check=True)
    run(sys.executable, "-c", "import pyinverse; assert pyinverse.backend_info().cuda", check=True)
    pytest = (sys.executable, "-m", "pytest", "-q", "tests/test_cuda.py")
    passed = [run(*pytest, "tests/test_cuda_calls.py", "tests/test_stand_in.py")]
    for tool in ("memcheck", "racecheck"):
        sanitizer = ("compute-sanitizer", "--tool", tool, "--error-exitcode", "1")
        passed.append(run(*sanitizer, *pytest, "-k", SANITIZED))
    passed.append(run(sys.executable, __file__, "--table"))
    return all(passed)


def milliseconds_of(call):
    import cupy

    from pyinverse.experiments.timing import median_seconds

    call()  # CuPy and JAX compile here, and a first call of seconds would be the only sample.
    return 1e3 * median_seconds(lambda: (call(), cupy.cuda.Device().synchronize()))


def copy_milliseconds(moved_bytes):
    """To read and write that much in all. CuPy's own `copy` is a kernel, and much slower."""
    import cupy

    size = moved_bytes // 2
    source, target = cupy.ones(size, "B"), cupy.empty(size, "B")
    return milliseconds_of(lambda: target.data.copy_from_device_async(source.data, size))


def print_row(name):
    from gpu_cases import CASES

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    warnings.filterwarnings("ignore", "The chains have not mixed")
    make, target = CASES[name]
    case = make()
    ours = milliseconds_of(case.ours)
    times, notes = [], []
    for peer, prepare in case.peers.items():
        try:
            times.append(milliseconds_of(prepare()))
            notes.append(f"{peer} {times[-1]:.3g}")
        except Exception as error:  # A peer that is missing or wrong costs only its own entry.
            notes.append(f"{peer} failed: {type(error).__name__}")
    copy = f"{copy_milliseconds(case.moved_bytes):.3g}" if case.moved_bytes else ""
    ratio = f"{min(times) / ours:.1f}" if times else ""
    print(f"| {name} | {ours:.3g} | {', '.join(notes)} | {copy} | {ratio} | {target} |")


def print_table(words):
    """Each row has a process of its own, since a CUDA error spoils all later calls in one."""
    from gpu_cases import CASES

    print(f"{card_name()}; float32; median ms\n")
    print("| Case | Ours | Peers | Copy | Ratio | Target |\n|---|---|---|---|---|---|", flush=True)
    passed = True
    for name, (_, target) in CASES.items():
        if words and not any(word in name for word in words):
            continue
        command = (sys.executable, __file__, "--row", name)
        done = subprocess.run(command, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            reason = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
            print(f"| {name} | failed: {reason} | | | | {target} |", flush=True)
            passed = False
    return passed


def card_name():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    except (ImportError, RuntimeError):
        return "No GPU"


def main(arguments):
    if arguments[:1] == ["--row"]:
        print_row(arguments[1])
        return True
    if arguments[:1] == ["--table"]:
        return print_table(arguments[1:])
    with tempfile.TemporaryDirectory() as folder:
        return build_and_test(folder)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
