"""The whole job in a few seconds, with nothing to download."""

import time
from typing import Any

import numpy as np

from .. import plot
from ..affine import LMMSE
from . import datasets
from .report import Report
from .timing import median_seconds


def demo(train: int = 50_000, test: int = 20_000, seed: int = 0) -> Report:
    """Learn to deblur plateau signals, and reconstruct a batch of new ones."""
    rng = np.random.default_rng(seed)
    examples, fresh = datasets.plateau(train, rng), datasets.plateau(test, rng)
    start = time.perf_counter()
    estimator = LMMSE(examples.A).fit(examples.Y, examples.X)
    fitting = time.perf_counter() - start
    recovered = estimator.predict(fresh.Y)
    delay = (fresh.Y.shape[1] - fresh.X.shape[1]) // 2
    error = float(np.mean(np.sum((recovered - fresh.X) ** 2, axis=1)))
    untouched = np.mean(np.sum((fresh.Y[:, delay : delay + 200] - fresh.X) ** 2, axis=1))
    blurring = median_seconds(lambda: fresh.A(fresh.X))
    predicting = median_seconds(lambda: estimator.predict(fresh.Y))
    lines = [
        f"Learned:        {train:,} pairs in {fitting:.2f} s",
        f"Squared error:  {error:.2f} a signal (forecast {estimator.risk_:.2f}; "
        f"{untouched:.2f} before deblurring)",
        f"Convolution:    {test / blurring:,.0f} signals/s",
        f"Reconstruction: {test / predicting:,.0f} signals/s",
    ]
    shown = np.argsort(np.sum(fresh.X**2, axis=1))[[test // 2, 3 * test // 4, 9 * test // 10]]

    def draw() -> Any:
        return plot.signals(fresh.X[shown], fresh.Y[shown], {"recovered": recovered[shown]}, delay)

    return Report("\n".join(lines), {"error": error}, {"demo": draw})
