"""The algorithms. They know priors and noise only by what those declare."""
