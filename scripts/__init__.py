"""Scripts for the work on stakeout. The benchmarks use parts of the matrix."""
