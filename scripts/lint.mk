# Linters. A C file that has passed clang-tidy leaves a stamp, and is checked again only when it changes.
# Their settings are in scripts/lint/, and eslint's beside its packages in tests/. .clang-format is at the top, since
# editors look for it only there.

OWN_FILES = $(shell find $(wildcard $(FOLDERS) tests scripts packaging .ci) -type f -not -path '*/node_modules/*')
FILES ?= $(OWN_FILES)
LINTED := $(if $(filter lint% format,$(MAKECMDGOALS)),$(FILES))
LINTED_C := $(filter %.c %.h %.cpp,$(LINTED))
LINTED_PYTHON := $(filter %.py,$(LINTED))
LINTED_SHELL := $(filter %.sh %.bash .ci/run,$(LINTED))
# Target programs misbehave on purpose, and each is compiled with flags of its own.
# Another processor's files need its headers: `make lint ARCH=aarch64` has them.
FOR_OTHER_PROCESSORS := $(filter-out $(SOURCES) $(UNITS:$(BUILD)/%=%.c),$(wildcard arch/*/*.c tests/unit/*/*.c))
TIDIED := $(filter-out tests/targets/% scripts/% $(FOR_OTHER_PROCESSORS),$(filter %.c,$(LINTED)))

.PHONY: lint lint-includes lint-c-format lint-python lint-shell format
lint: lint-includes lint-c-format $(TIDIED:%=$(BUILD)/lint/%.ok) lint-python lint-shell ## Run the linters; FILES="..." picks files
ifeq ($(origin FILES),file)
lint: lint-page
endif

# Depending on the object makes this depend on the source and all its headers. clang 14 wrongly reports a
# variable that is only a scope guard as unused; gcc still finds those that really are.
$(BUILD)/lint/%.c.ok: $(BUILD)/%.o scripts/lint/clang-tidy.yaml
	@mkdir -p $(@D)
	$(Q)clang-tidy --quiet --config-file=scripts/lint/clang-tidy.yaml $*.c -- \
		$(CLANG_TARGET) $(CPPFLAGS) $(PROJECT_CFLAGS) -fno-caret-diagnostics -Wno-unused-variable
	@touch $@

# The profile must not depend on where its samples come from, nor a walk or a verdict on a live target. The
# compiler's lists show indirect includes too.
objects_in = $(filter $(1:%=$(BUILD)/%/%),$(OBJECTS))
never_includes = grep '^$2/' $(patsubst %.o,%.d,$(call objects_in,$1)); \
	[ $$? = 1 ] || { echo '$(1:=/) may not include $2/, even indirectly' >&2; false; }
lint-includes: $(call objects_in,aggregate unwind runtime diagnose)
	$(Q)scripts/include_order.sh $(wildcard $(FOLDERS))
	$(Q)$(call never_includes,aggregate,sampler)
	$(Q)$(call never_includes,unwind runtime diagnose,target/live)

lint-c-format:
	$(if $(LINTED_C),$(Q)clang-format --dry-run --Werror $(LINTED_C))

lint-python:
	$(if $(LINTED_PYTHON),$(Q)$(PYTHON) -m flake8 --config=scripts/lint/python.ini $(LINTED_PYTHON))
	$(if $(filter scripts/%,$(LINTED_PYTHON)),$(Q)$(PYTHON) -m mypy --config-file=scripts/lint/python.ini \
		$(filter scripts/%,$(LINTED_PYTHON)))

lint-shell:
	$(if $(LINTED_SHELL),$(Q)shellcheck $(LINTED_SHELL))

format: ## Format the C sources; FILES="..." picks files
	$(if $(LINTED_C),$(Q)clang-format -i $(LINTED_C))
