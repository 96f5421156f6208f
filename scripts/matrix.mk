# Other distributions, C libraries and kernels. Too slow for CI: see docs/systems.md.

.PHONY: matrix
matrix: tests/node_modules ## Build and test on other systems; SYSTEMS="..." picks some
	$(Q)set -f; MAKEFLAGS= $(PYTHON) -m scripts.matrix $(SYSTEMS)
