"""The options that choose deconvolve's model, and the arguments that they stand for."""

import argparse
from collections.abc import Callable
from typing import Any

from ..arrays import Array
from ..covariances import IsotropicCov, StationaryCov
from ..inference.fitting.families import NOISE_FAMILIES
from ..inference.problem import CRITERIA
from ..priors import GaussianPrior, TotalVariation
from ..storage import load
from .inputs import Source
from .support import Options

ReadSignals = Callable[[Source], Array]  # Gives a file's signals, with their axes last.


def add_model_options(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("model")
    add = model.add_argument
    add("--bounds", type=float, nargs=2, metavar=("LOW", "HIGH"), help="such as 0 inf")
    add(
        "--criterion", choices=CRITERIA, default="likelihood", help="sets a fitted prior's strength"
    )

    add = model.add_mutually_exclusive_group().add_argument
    add(
        "--prior",
        type=Source.parse,
        metavar="FILE",
        help="a saved prior, or tv for total variation",
    )
    add(
        "--examples",
        type=Source.parse,
        nargs="+",
        metavar="FILE",
        help="clean signals to learn from",
    )

    add = model.add_mutually_exclusive_group().add_argument
    add("--noise", choices=NOISE_FAMILIES, default="auto", help="the family to estimate")
    add("--noise-std", type=float, metavar="STD", help="of white noise; full scale is 1")
    add("--noise-sample", type=Source.parse, metavar="FILE", help="a stretch of pure noise")


def _prior(options: Options, read_signals: ReadSignals, ndim: int) -> Any:
    if options.prior:
        return TotalVariation() if str(options.prior.path) == "tv" else load(options.prior.path)
    if options.examples:
        return GaussianPrior.fit(list(map(read_signals, options.examples)), ndim, "stationary")
    return None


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
        "criterion": options.criterion,
    }
