"""A package, so that tests, fuzzers and benchmarks all import the helpers as tests.support."""
