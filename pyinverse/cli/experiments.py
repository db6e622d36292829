"""The commands demo, reproduce and info."""

import argparse
from pathlib import Path
from typing import Any

from .. import __version__
from ..backends import backend_info
from ..experiments import denoiser_priors, noise_model
from ..experiments.demo import demo
from ..experiments.report import Report
from ..files import replacing
from .support import Options, add_command, count, track


def add_commands(commands: Any) -> None:
    summary = "learn to deblur plateau signals, and print the error and the speed"
    _add_shared(add_command(commands, "demo", _demo, summary, "demo --figures pictures"))
    add_command(commands, "info", _info, "show the version and the back end", "info")

    summary = "run an experiment of the two papers, beside their figures"
    reproduce = add_command(commands, "reproduce", None, summary, "reproduce plateau")
    names = reproduce.add_subparsers(required=True, metavar="EXPERIMENT")
    steps = "gradient steps for the learned regularisers; 0 leaves them out (default %(default)s)"

    summary = "affine estimators on blurred plateaus"
    parser = _add_shared(add_command(names, "plateau", _plateau, summary, "reproduce plateau"))
    parser.add_argument("--steps", type=count, default=300, help=steps)

    summary, example = "affine estimators on speech", "reproduce speech --data harvard"
    parser = _add_shared(add_command(names, "speech", _speech, summary, example))
    parser.add_argument(
        "--data", type=Path, required=True, help="folder with train/ and test/, of 8 kHz audio"
    )
    parser.add_argument(
        "--levels", type=float, nargs="+", default=noise_model.LEVELS, help="noise levels η"
    )
    parser.add_argument("--steps", type=count, default=80, help=steps)

    for name, summary in [
        ("timeseries", "AGEM's Tables S1 and S2 (minutes)"),
        ("manifold", "AGEM's denoising (over an hour on two cores, unless --quick)"),
    ]:
        parser = _add_shared(
            add_command(names, name, _denoisers, summary, f"reproduce {name} --quick")
        )
        parser.set_defaults(experiment=getattr(denoiser_priors, name))
        parser.add_argument(
            "--quick", action="store_true", help="a narrower network and shorter chains"
        )


def _add_shared(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("--seed", type=count, default=0, help="of the random data (default 0)")
    parser.add_argument(
        "--figures", type=Path, default=Path(), metavar="FOLDER", help="for pictures (default .)"
    )
    return parser


def _describe_backend() -> str:
    info = backend_info()
    return f"{info.name}{f' ({info.isa})' if info.isa else ''}, {info.workers} workers"


def _show(report: Report, options: Options) -> None:
    print(f"Back end: {_describe_backend()}\n\n{report.text}\n", flush=True)
    options.figures.mkdir(parents=True, exist_ok=True)
    for name, draw in report.figures.items():
        path = options.figures / f"pyinverse-{name}.png"
        with replacing(path) as draft:
            draw().savefig(draft, dpi=110)
        print(f"Saved {path}")


def _info(options: Options) -> None:
    print(f"pyinverse {__version__}\nBack end: {_describe_backend()}")
    print(f"CUDA: {'ready' if backend_info().cuda else 'not available'}")


def _demo(options: Options) -> None:
    _show(demo(seed=options.seed), options)


def _plateau(options: Options) -> None:
    _show(noise_model.plateau(steps=options.steps, seed=options.seed), options)


def _speech(options: Options) -> None:
    report = noise_model.speech(options.data, options.levels, options.steps, options.seed, track)
    _show(report, options)


def _denoisers(options: Options) -> None:
    _show(options.experiment(options.quick, options.seed, track), options)
