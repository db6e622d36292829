// Checks a kernel's arguments and gathers them, for arrays on the host or on a device.
//
// Views::read<T>(array, count) and Views::write<T> give the data of an array of type Given.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "common/correlation.hpp"
#include "common/langevin.hpp"
#include "common/sliding_blocks.hpp"

namespace pyinverse::bindings {

namespace py = pybind11;

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

// in, out, taps, offset, tile and step; the boundary; whether by FFT.
using CorrelationFields = std::tuple<std::array<Extent, 6>, int, bool>;

inline Correlation correlation_of(const CorrelationFields& fields) {
  const auto& [e, boundary, by_fft] = fields;
  require(boundary >= 0 && boundary <= int(Boundary::nearest), "no such boundary");
  const Correlation shape{e[0], e[1], e[2], e[3], e[4], e[5], Boundary(boundary), by_fft};
  for (int axis = 0; axis < 3; ++axis) {
    const Index step = shape.step[axis], taps = shape.taps[axis];
    require(std::min({shape.in[axis], shape.out[axis], taps, step}) > 0,
            "a correlation's lengths must be positive");
    require(shape.tile[axis] >= (by_fft ? std::max(step, taps) : step + taps - 1),
            "a correlation's tile is too short for its step");
  }
  return shape;
}

template <class T, class Views, class Given>
Step<T> step_of(const Given& position, const Given& gradient, const Given& scale,
                const Given& numbers, std::uint64_t key, std::uint32_t step) {
  const Index chains = position.shape(0), n = position.shape(1), size = chains * n;
  return {chains,
          n,
          Views::template read<T>(position, size),
          Views::template read<T>(gradient, size),
          Views::template read<T>(scale, size),
          Views::template read<std::int64_t>(numbers, chains),
          key,
          step};
}

// The fields of Sweep in pyinverse/backends/contract.py.
template <class Given>
using SweepFields =
    std::tuple<std::array<Given, 6>, std::vector<std::tuple<Given, Given, int>>, int, double,
               std::uint64_t, Index, Index, std::optional<std::array<Given, 3>>,
               std::optional<Given>, Index, Given>;

template <class T, class Views, class Given>
Sweep<T> sweep_of(const SweepFields<Given>& fields) {
  const auto& [chains, layers, rule, prior_curvature, key, first_step, steps, record, draws, thin,
               tallies] = fields;
  require(rule >= kSimpson && rule <= kPaper, "no such rule");
  require(steps >= 0 && thin > 0 && chains[0].shape(1) > 0, "steps, thin or n is out of range");
  require(layers.size() <= kMostLayers, "the network is too deep");
  const auto read = Views::template read<T>;
  const auto write = Views::template write<T>;
  Sweep<T> s{};
  s.chains = chains[0].shape(0), s.n = chains[0].shape(1);
  const Index size = s.chains * s.n;
  s.position = write(chains[0], size);
  s.centre = read(chains[1], size), s.slope = read(chains[2], size);
  s.curvature = read(chains[3], size), s.scale = read(chains[4], size);
  s.numbers = Views::template read<std::int64_t>(chains[5], s.chains);
  Index inputs = s.n;
  for (const auto& [weights, bias, activation] : layers) {
    const Index outputs = bias.size();
    require(activation >= kLinear && activation <= kSilu, "no such activation");
    s.layers[s.depth++] = {read(weights, outputs * inputs), read(bias, outputs), inputs, outputs,
                           Activation(activation)};
    inputs = outputs;
  }
  require(inputs == s.n, "the network must end as wide as it starts");
  s.rule = Rule(rule), s.prior_curvature = prior_curvature;
  s.key = key, s.first_step = first_step, s.steps = steps, s.thin = thin;
  if (record) {
    s.readout = {read((*record)[0], s.n * s.n), nullptr, s.n, s.n, kLinear};
    s.sums = write((*record)[1], size), s.squares = write((*record)[2], size);
  }
  if (draws) s.draws = write(*draws, size * (steps / thin));
  s.tallies = write(tallies, 2 * s.chains);
  return s;
}

// The fields of SlidingBlocks in pyinverse/backends/contract.py.
template <class Given>
using BlockFields = std::tuple<std::array<Given, 3>, Extent, Given, double, bool>;

template <class T, class Views, class Given, class Entry = double>
Shrinkage<T, Entry> shrinkage_of(const Given& x, const std::optional<Given>& pilot,
                                 const Given& out, const BlockFields<Given>& fields) {
  const auto& [matrices, strides, variances, threshold, keep_mean] = fields;
  require(x.ndim() == 4, "signals must have shape (rows, n0, n1, n2)");
  Shrinkage<T, Entry> job{};
  job.rows = x.shape(0);
  job.stride = strides;
  for (int axis = 0; axis < 3; ++axis) {
    const Index block = matrices[axis].shape(0);
    job.shape[axis] = x.shape(axis + 1);
    job.block[axis] = block;
    job.matrices[axis] = Views::template read<Entry>(matrices[axis], block * block);
    require(job.shape[axis] > 0, "a signal's lengths must be positive");
    require(strides[axis] > 0 && strides[axis] <= block, "a stride must be from 1 to its block");
  }
  job.x = Views::template read<T>(x, x.size());
  if (pilot) job.pilot = Views::template read<T>(*pilot, x.size());
  job.out = Views::template write<T>(out, x.size());
  job.variances = Views::template read<double>(variances, volume(job.block));
  job.threshold = threshold;
  job.keep_mean = keep_mean;
  return job;
}

}  // namespace pyinverse::bindings
