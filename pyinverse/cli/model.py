"""The options that choose deconvolve's model, and the arguments that they stand for."""

import argparse
from collections.abc import Callable
from typing import Any

from ..arrays import Array
from ..covariances import IsotropicCov, StationaryCov
from ..inference.fitting.baseline import BASELINES
from ..inference.problem import CRITERIA, NOISE_NAMES, PRIOR_NAMES
from ..priors import GaussianPrior
from ..storage import load
from .inputs import Source
from .support import Options, count

ReadSignals = Callable[[Source], Array]  # Gives a file's signals, with their axes last.


def _name_or_source(text: str) -> str | Source:
    """A name wins over a file of that name, which ./NAME reaches."""
    return text if text in PRIOR_NAMES else Source.parse(text)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("model")
    add = model.add_argument
    add("--bounds", type=float, nargs=2, metavar=("LOW", "HIGH"), help="such as 0 inf")
    add("--baseline", choices=BASELINES, help="fit a background that was added after the blur")
    add(
        "--criterion", choices=CRITERIA, default="likelihood", help="sets a fitted prior's strength"
    )
    add("--iterations", type=count, metavar="N", help="the most that an iterative method may take")
    add("--tol", type=float, help="the relative change at which it stops")

    add = model.add_mutually_exclusive_group().add_argument
    add(
        "--prior",
        type=_name_or_source,
        metavar="PRIOR",
        help=f"{', '.join(PRIOR_NAMES)}, or a saved prior's file (default: chosen from the data)",
    )
    add(
        "--examples",
        type=Source.parse,
        nargs="+",
        metavar="FILE",
        help="clean signals to learn from",
    )

    add = model.add_mutually_exclusive_group().add_argument
    add("--noise", choices=NOISE_NAMES, default="auto", help="the kind to fit (default: auto)")
    add("--noise-std", type=float, metavar="STD", help="of white noise; full scale is 1")
    add("--noise-sample", type=Source.parse, metavar="FILE", help="a stretch of pure noise")


def _prior(options: Options, read_signals: ReadSignals, ndim: int) -> Any:
    if isinstance(options.prior, Source):
        if not options.prior.path.is_file():
            raise FileNotFoundError(
                f"--prior {options.prior.path} is neither a file nor one of "
                f"{', '.join(PRIOR_NAMES)}."
            )
        return load(options.prior.path)
    if options.examples:
        return GaussianPrior.fit(list(map(read_signals, options.examples)), ndim, "stationary")
    return options.prior


def _noise(options: Options, read_signals: ReadSignals, ndim: int) -> Any:
    if options.noise_sample:
        return StationaryCov.fit(read_signals(options.noise_sample), ndim)
    if options.noise_std is not None:
        return IsotropicCov(std=options.noise_std)
    return options.noise


def model_arguments(options: Options, read_signals: ReadSignals, ndim: int) -> dict[str, Any]:
    """Keyword arguments for `deconvolve`, on signals of `ndim` axes."""
    return {
        "prior": _prior(options, read_signals, ndim),
        "noise": _noise(options, read_signals, ndim),
        "bounds": options.bounds,
        "baseline": options.baseline,
        "criterion": options.criterion,
        "iterations": options.iterations,
        "tol": options.tol,
    }
