// The fields of WhittleFit in pyinverse/backends/contract.py. No two outputs alias, nor an output
// an input.
#pragma once

#include "common/portable.hpp"

namespace pyinverse {

struct WhittleFit {
  Index rows, cells, knots;
  const double* place;                           // (cells), each in [0, knots - 1).
  const double *gain, *colour, *power, *weight;  // (rows, cells)
  const double* penalties;                       // (2 knots, 2, 6)
  double signal_pull, noise_pull, tolerance;
  Index iterations;
  double* levels;  // (rows, 2 knots): the start, and then the fit.
  double* scores;  // (rows, 3)
};

}  // namespace pyinverse
