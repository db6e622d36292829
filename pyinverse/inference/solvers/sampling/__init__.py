"""The Metropolis-adjusted Langevin sampler: coordinates, steps, adaptation and summaries."""
