"""Builds and tests on other distributions, C libraries and kernels: `make matrix`."""
