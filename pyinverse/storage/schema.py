"""The kinds of object in a file, and their fields. Both are part of the format: add, never
rename."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import affine, covariances, inference, likelihoods, operators, priors
from ..affine.estimator import AffineEstimator, Solution
from ..affine.sample import PairSummary
from ..affine.statistics import Statistics
from ..arrays import as_parameter
from ..covariances.circular import CircularCov
from ..inference.calibration import Calibration
from ..inference.choice import Model
from ..inference.request import Request
from ..inference.solvers.sampling.summary import RunningMoments
from ..inference.tiles.model import FittedModel
from ..linalg.moments import Moments
from ..operators.adapters import SparseMatrix
from ..operators.base import Conjugate, Product, Scaled, Sum, Transpose
from ..operators.real_form import RealForm
from ..priors.complex_signals import CircularPrior
from ..priors.reflected import ReflectedPrior

Fields = dict[str, Any]


@dataclass(frozen=True)
class _Kind:
    type: type
    describe: Callable[[Any], Fields]
    build: Callable[..., Any]


def _plain(cls: type, names: str, build: Callable[..., Any] | None = None) -> _Kind:
    """`names` are the constructor's arguments; "argument=attribute" where the two differ."""
    pairs = [(name.split("=")[0], name.split("=")[-1]) for name in names.split()]
    return _Kind(cls, lambda obj: {key: getattr(obj, name) for key, name in pairs}, build or cls)


def _describe_estimator(estimator: AffineEstimator) -> Fields:
    fitted = estimator.__sklearn_is_fitted__()
    operator, solution = estimator._fitted() if fitted else (None, None)
    operator = operator.original if isinstance(operator, RealForm) else operator
    return {
        "params": estimator.get_params() | {"A": operator or operators.as_operator(estimator.A)},
        "solution": solution,
        "moments": estimator._summary and estimator._summary.moments,
    }


def _build_estimator(
    cls: type, params: Fields, solution: Solution | None, moments: Moments | None
) -> Any:
    estimator = cls(**params)
    operator = estimator._checked_operator()
    m, n = operator.shape
    if solution is not None:
        if solution.W.shape != (n, m) or solution.b.shape != (n,):
            raise ValueError("the estimator's map does not fit its operator")
        estimator._operator, estimator._solution = operator, solution
    if moments is not None:
        if moments.scatter.shape != (m + n, m + n) or moments.mean.shape != (m + n,):
            raise ValueError("the estimator's moments do not fit its operator")
        estimator._summary = PairSummary.of_moments(moments)
    return estimator


def _build_solution(W: Any, b: Any, **rest: Any) -> Solution:
    return Solution(as_parameter(W, "W", 2), as_parameter(b, "b", 1), **rest)


def _build_sparse(data: Any, indices: Any, indptr: Any, shape: list[int]) -> SparseMatrix:
    from scipy.sparse import csr_array

    matrix = csr_array((data, indices, indptr), shape=(shape[0], shape[1]))
    matrix.check_format(full_check=True)
    return SparseMatrix(matrix)


def _build_dae(losses: list[float], **arguments: Any) -> priors.DAE:
    network = priors.DAE(**arguments)
    network.losses = losses
    return network


def _build_moments(sums: Any, squares: Any, steps: list[int], **unused: Any) -> RunningMoments:
    """Some files hold squares for each batch, and other sums that nothing needs."""
    return RunningMoments(sums, squares.sum(0) if squares.ndim == sums.ndim else squares, steps)


def _can_be_saved(prior: priors.Prior | None) -> bool:
    if isinstance(prior, priors.Patchwise):
        return _can_be_saved(prior.prior)
    return any(type(prior) is kind.type for kind in _KINDS.values())


def _describe_result(result: inference.Result) -> Fields:
    """A prior that holds the user's code is left out, so that the rest can be saved."""
    names = "x std noise method converged diagnostics draws posterior state reason baseline"
    fields = _plain(inference.Result, names).describe(result)
    if not _can_be_saved(result.prior):
        return fields | {"prior": None}
    return fields | {"prior": result.prior, "model": result.model}


_KINDS = {
    "Convolution": _plain(
        operators.Convolution, "kernel shape=in_shape mode boundary origin method"
    ),
    "Toeplitz": _plain(operators.Toeplitz, "column row"),
    "Matrix": _plain(operators.Matrix, "a"),
    "Diagonal": _plain(operators.Diagonal, "d"),
    "Identity": _plain(operators.Identity, "shape=in_shape"),
    "Mask": _plain(operators.Mask, "keep"),
    "Product": _plain(Product, "outer inner"),
    "Sum": _plain(Sum, "left right"),
    "Scaled": _plain(Scaled, "original factor"),
    "Transpose": _plain(Transpose, "original"),
    "Conjugate": _plain(Conjugate, "original"),
    "SparseMatrix": _Kind(
        SparseMatrix,
        lambda A: {
            name: getattr(A.matrix, name) for name in ("data", "indices", "indptr", "shape")
        },
        _build_sparse,
    ),
    "IsotropicCov": _plain(covariances.IsotropicCov, "var"),
    "DiagonalCov": _plain(covariances.DiagonalCov, "var"),
    "FullCov": _plain(covariances.FullCov, "matrix shape"),
    "StationaryCov": _plain(covariances.StationaryCov, "autocovariance"),
    "SpectralCov": _plain(covariances.SpectralCov, "frequencies power ndim stripes resolution"),
    "AutoregressiveCov": _plain(covariances.AutoregressiveCov, "coefs innovation_std"),
    "CircularCov": _plain(CircularCov, "centre sides level"),
    "CircularPrior": _plain(CircularPrior, "cov"),
    "MaskedCov": _plain(covariances.MaskedCov, "whole mask"),
    "GroupedCov": _plain(covariances.GroupedCov, "covs labels ndim"),
    "GaussianPrior": _plain(priors.GaussianPrior, "mean cov"),
    "ReflectedPrior": _plain(ReflectedPrior, "power"),
    "MixturePrior": _plain(priors.MixturePrior, "weights means covs"),
    "LaplacePrior": _plain(priors.LaplacePrior, "scale mean"),
    "DAE": _plain(priors.DAE, "weights biases activations sigma shape guide losses", _build_dae),
    "Patchwise": _plain(priors.Patchwise, "prior shape=patch shifts sigma"),
    "TotalVariation": _plain(priors.TotalVariation, "weight ndim"),
    "SparsePrior": _plain(priors.SparsePrior, "weight"),
    "AdaptivePrior": _plain(priors.AdaptivePrior, "block ndim"),
    "PositivePrior": _plain(priors.PositivePrior, "steps grain=given_grain"),
    "GroupedPrior": _plain(priors.GroupedPrior, "members labels"),
    "FittedPrior": _plain(priors.FittedPrior, "members labels"),
    "GaussianNoise": _plain(likelihoods.GaussianNoise, "cov weights"),
    "PoissonNoise": _plain(likelihoods.PoissonNoise, "gain read_std offset std"),
    "StudentNoise": _plain(likelihoods.StudentNoise, "scale dof"),
    **{
        cls.__name__: _Kind(cls, _describe_estimator, partial(_build_estimator, cls))
        for cls in (affine.LMMSE, affine.Tikhonov, affine.Quadratic, affine.Lavrentiev)
    },
    "Solution": _plain(Solution, "W b risk statistics details", _build_solution),
    "Statistics": _plain(Statistics, "A mean_x mean_y Sx Cxy Cy"),
    "Moments": _plain(Moments, "count mean scatter"),
    "Posterior": _plain(
        inference.Posterior, "A prior=priors noise free_mean method=asked_method iterations tol"
    ),
    "Result": _Kind(
        inference.Result,
        _describe_result,
        lambda std, **rest: inference.Result(std_source=std, **rest),
    ),
    "FittedModel": _plain(
        FittedModel,
        "kernel origin mode axes request iterations tol",
        lambda origin, axes, **rest: FittedModel(origin=tuple(origin), axes=tuple(axes), **rest),
    ),
    "Request": _plain(Request, "prior noise bounds criterion baseline method calibration"),
    "Calibration": _plain(Calibration, "labels priors noises doubts choices"),
    "Choice": _plain(Model, "likelihood prior is_gaussian iterations"),
    "SamplerState": _plain(
        inference.SamplerState,
        "key step rule precondition spread checksum anchor position signals step_sizes curvatures "
        "acceptance sampled moments draws",
    ),
    "RunningMoments": _plain(RunningMoments, "sums squares steps", _build_moments),
}


def describe(obj: Any) -> tuple[str, Fields]:
    for name, kind in _KINDS.items():
        if type(obj) is kind.type:
            return name, kind.describe(obj)
    raise TypeError(
        f"A {type(obj).__name__} cannot be saved: files hold the library's own objects, and no "
        "code. For another library's operator, save Matrix(as_operator(A).to_dense())."
    )


def build(kind: str, fields: Fields) -> Any:
    return _KINDS[kind].build(**fields)
