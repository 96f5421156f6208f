# The tests, and the gate that CI runs.

PYTEST = STAKEOUT_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests

.PHONY: check units test soak bench
check: ## Run the linters and every test, plain and then under ASan and UBSan
	+@$(MAKE) $(JOBS) WERROR=1 SAN= programs lint
	+@$(MAKE) WERROR=1 SAN= test
	+@$(MAKE) WERROR=1 SAN=1 test

units: $(UNITS) ## Run the unit tests
	$(Q)status=0; for unit in $(UNITS); do \
		$(EMULATOR) $$unit >$$unit.log 2>&1 && echo "passed: $$unit" || { cat $$unit.log; status=1; }; \
	done; exit $$status

test: ## Run every test once, without the linters
	+@$(MAKE) $(JOBS) programs
	+@$(MAKE) units
	$(Q)$(PYTEST) -n 2 -m 'not alone and not soak'
	$(Q)$(PYTEST) -m 'alone and not soak'

soak: ## Run the long storms
	+@$(MAKE) $(JOBS) programs
	$(Q)$(PYTEST) -m soak

bench: ## Measure stakeout beside its peers; TOPICS="..." picks files of scripts/bench
	+@$(MAKE) $(JOBS) programs
	$(Q)$(PYTHON) -m scripts.bench $(TOPICS)
