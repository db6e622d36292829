"""Solvers on a periodic grid a little larger than the data, where a blur is a product."""
