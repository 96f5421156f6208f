# libFuzzer on the parsers of untrusted files. Each file tests/fuzz/NAME.c is one fuzzer.

FUZZ_SOURCES := $(wildcard tests/fuzz/*.c)
FUZZERS ?= $(basename $(notdir $(FUZZ_SOURCES)))
FUZZ_SECONDS ?= 600
FUZZ_BUILD := build/fuzz
FUZZ_SANITIZE := -O1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
# An input is a few dozen kilobytes, and the largest that it may inflate to is under 100 MB.
FUZZ_LIMITS := -timeout=10 -malloc_limit_mb=300 -rss_limit_mb=1500

.PHONY: fuzz fuzzers
fuzz: fuzzers ## Fuzz each parser for ten minutes; FUZZERS="..." picks files of tests/fuzz, FUZZ_SECONDS=N the time
	$(Q)for name in $(FUZZERS); do \
		folder=$(FUZZ_BUILD)/runs/$$name; \
		$(PYTHON) -m tests.fuzz.seeds $$name $$folder/seeds && mkdir -p $$folder/corpus && \
		(cd $$folder && ../../tests/fuzz/$$name -max_total_time=$(FUZZ_SECONDS) $(FUZZ_LIMITS) -verbosity=0 \
			-print_final_stats=1 corpus seeds) || { echo "The $$name fuzzer failed in $$folder"; exit 1; }; \
	done

fuzzers:
	+@$(MAKE) $(JOBS) BUILD=$(FUZZ_BUILD) CC=clang SANITIZE='$(FUZZ_SANITIZE) -Wno-unused-variable' \
		$(FUZZERS:%=$(FUZZ_BUILD)/tests/fuzz/%)

$(FUZZ_SOURCES:%.c=$(BUILD)/%): %: %.o $(BUILD)/libstakeout.a
	$(Q)$(LINK) -fsanitize=fuzzer -Wl,--wrap=progress_begin_demangling $(LDLIBS)

# Only linking needs libFuzzer, so every build of the tests shows that the fuzzers still compile.
programs: $(FUZZ_SOURCES:%.c=$(BUILD)/%.o)
$(FUZZ_SOURCES:%.c=$(BUILD)/%.o): $(BUILD)/flags
-include $(wildcard $(FUZZ_SOURCES:%.c=$(BUILD)/%.d))
