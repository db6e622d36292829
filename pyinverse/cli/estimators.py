"""The commands fit, apply and compare."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from .. import files, plot
from ..affine import LMMSE, AffineEstimator, Lavrentiev, Quadratic, Tikhonov, compare
from ..arrays import Array, require_finite, to_host
from ..covariances import FAMILIES
from ..operators import Convolution, Identity, Operator, as_operator
from ..priors import DAE, GaussianPrior, MixturePrior
from ..storage import load, save
from .device import Device, add_device_option
from .inputs import Source, add_file_options, input_paths, output_options
from .kernels import add_kernel_options, read_kernel
from .support import Options, add_command, count, shows_progress, track

_ESTIMATORS = {cls.__name__.lower(): cls for cls in (LMMSE, Tikhonov, Quadratic, Lavrentiev)}
_PRIORS = ("gaussian", "mixture", "dae")
_PART_ELEMENTS = 1 << 24


def add_commands(commands: Any) -> None:
    summary = "learn an estimator from example pairs, or a prior from clean signals"
    example = "fit --observed y.npy --signals x.npy --kernel k.npy -o model.pyinv"
    parser = add_command(commands, "fit", _fit, summary, example)
    _add_pair_options(parser, required=False)
    parser.add_argument(
        "--model", choices=[*_ESTIMATORS, *_PRIORS], default="lmmse", help="default lmmse"
    )
    parser.add_argument("--no-noise-weight", action="store_true", help="for a regulariser")
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="MODEL")

    summary, example = "run a fitted estimator", "apply model.pyinv y.npy -o x.npy"
    parser = add_command(commands, "apply", _apply, summary, example)
    parser.add_argument("model", type=Source.parse, metavar="MODEL")
    parser.add_argument("input", type=Source.parse, metavar="IN")
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="OUT")
    add_file_options(parser, reads_kernel=False)
    add_device_option(parser)

    summary = "fit all seven estimators, and show what ignoring the noise model costs"
    example = "compare --observed y.npy --signals x.npy --kernel k.npy"
    parser = add_command(commands, "compare", _compare, summary, example)
    _add_pair_options(parser, required=True)
    parser.add_argument(
        "--test", type=Source.parse, nargs=2, metavar=("Y", "X"), help="held-out pairs"
    )
    parser.add_argument("--figure", type=Path, metavar="PNG", help="also draw the risks")


def _add_pair_options(parser: argparse.ArgumentParser, required: bool) -> None:
    add = parser.add_argument
    add("--observed", "-y", type=Source.parse, required=required, metavar="Y")
    add("--signals", "-x", type=Source.parse, required=True, metavar="X")
    add("--ndim", type=count, default=1, help="axes of a signal, where no kernel says (default 1)")
    add("--noise", choices=FAMILIES, default="full", help="the noise's family (default full)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--kernel", "-k", type=Source.parse, metavar="K", help="the shapes tell the mode")
    add("--matrix", type=Source.parse, metavar="A", help="with neither, A is the identity")
    add_kernel_options(parser)
    add_file_options(parser, writes_signals=False)
    add_device_option(parser)


def _pairs(options: Options) -> tuple[Operator, Array, Array]:
    observed = options.observed.read(options)
    kernel = read_kernel(options, observed) if options.kernel else None
    ndim = kernel.ndim if kernel else options.ndim
    Y, X = observed.signals(ndim), options.signals.read(options).signals(ndim)
    if options.matrix:
        return as_operator(options.matrix.read(options, "matrix").values), Y, X
    if kernel is None:
        return Identity(X.shape[-ndim:]), Y, X
    if kernel.by_channel:
        raise ValueError("An estimator has one kernel, not one for each channel.")
    growth = np.sign(Y.shape[-1] - X.shape[-1] or Y.size - X.size)
    mode = ("same", "full", "valid")[growth]
    origin = kernel.origin if kernel.origin and mode == "same" else "center"
    return Convolution(kernel.taps, X.shape[-ndim:], mode, origin=origin), Y, X


def _fit(options: Options) -> None:
    upload = Device(options.device).upload
    files.require_writable([options.output], input_paths(options))
    model: Any
    if options.model in _PRIORS:
        X = upload(options.signals.read(options).signals(options.ndim))
        if options.model == "gaussian":
            model = GaussianPrior.fit(X, options.ndim)
        else:
            family = DAE if options.model == "dae" else MixturePrior
            model = family.fit(X, ndim=options.ndim, progress=shows_progress())
        summary = repr(model)
    else:
        if options.observed is None:
            raise ValueError(f"--model {options.model} learns from pairs. Give --observed too.")
        A, Y, X = _pairs(options)
        weight: dict[str, Any] = (
            {} if options.model == "lmmse" else {"noise_weight": not options.no_noise_weight}
        )
        model = _ESTIMATORS[options.model](A, noise=options.noise, **weight)
        model.fit(upload(Y), upload(X))
        summary = f"{type(model).__name__}, expected squared error {model.risk_:.5g} a signal"
    save(model, options.output)
    print(f"Wrote {options.output}: {summary}")


def _apply(options: Options) -> None:
    upload = Device(options.device).upload
    files.require_writable([options.output], input_paths(options))
    files.suffix_of(options.output)
    estimator, recording = load(options.model.path), options.input.read(options)
    if not isinstance(estimator, AffineEstimator):
        raise ValueError(
            f"{options.model.path} is not an estimator. A prior goes to deconvolve --prior."
        )
    A = estimator._fitted()[0]
    ndim = len(A.out_shape)
    Y = recording.signals(ndim)
    require_finite(Y, str(options.input.path), advice="Replace it.")
    step = max(1, _PART_ELEMENTS * len(Y) // Y.size) if Y.ndim > ndim else len(Y)
    with files.spool_beside(options.output) as spool:
        for start in track(range(0, len(Y), step)):
            spool.append(to_host(estimator.predict(upload(Y[start : start + step]))))
        X = recording.laid_out(spool.joined(), len(A.in_shape))
        files.write({options.output: (X, output_options(options, len(A.in_shape)))}, recording)
    print(f"Wrote {options.output}: shape {X.shape}")


def _compare(options: Options) -> None:
    upload = Device(options.device).upload
    files.require_writable([options.figure], input_paths(options))
    A, Y, X = _pairs(options)
    held_out = [source.read(options).signals(len(A.in_shape)) for source in options.test or ()]
    table = compare(A, *map(upload, (Y, X, *held_out)), noise=options.noise)
    print(table)
    if options.figure:
        with files.replacing(options.figure) as draft:
            plot.risks(table).savefig(draft, dpi=110)
