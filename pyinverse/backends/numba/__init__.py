"""The kernels in Numba: serial, without the GIL, under a thread pool."""

from ..contract import weight_count
from ..portable import filter_by_library
from . import banded, cholesky, elementwise, langevin, levinson, shrink, spectral, whittle
from .correlate import Correlator


class NumbaBackend:
    correlator = Correlator
    cholesky_solve = staticmethod(cholesky.solve)
    cholesky = staticmethod(cholesky.factorize)
    band_cholesky = staticmethod(banded.factorize)
    band_solve = staticmethod(banded.solve)
    eigh = staticmethod(spectral.eigh)
    divide_by_sums = staticmethod(spectral.divide_by_sums)
    durbin = staticmethod(spectral.durbin)
    levinson = staticmethod(levinson.levinson)
    filter = staticmethod(filter_by_library)
    elementwise = staticmethod(elementwise.evaluate)
    whittle = staticmethod(whittle.whittle)
    shrink_blocks = staticmethod(shrink.shrink_blocks)
    propose = staticmethod(langevin.propose)
    accept = staticmethod(langevin.accept)
    sweep = staticmethod(langevin.sweep)

    def fuses(self, widths: list[int], chains: int) -> bool:
        return weight_count(widths) < 10_000 and widths[0] <= 512
