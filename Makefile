# `make help` lists the targets.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

BUILD := build$(if $(SAN),/san)
Q := $(if $(V),,@)

FOLDERS := base attach unwind sampler diagnose aggregate output cli
SOURCES := $(sort $(shell find $(wildcard $(FOLDERS)) -name '*.c'))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
UNITS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))

PACKAGES := libunwind-ptrace libunwind-generic libdw libelf sqlite3 jansson libprotobuf-c zlib liblzma ncursesw
CFLAGS ?= -O2 -g
SANITIZE := $(if $(SAN),-O1 -fsanitize=address$(shell echo ,)undefined -fno-sanitize-recover=all)
PROJECT_CFLAGS = -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD) -pthread -Wall -Wextra -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Werror $(SANITIZE)
LDLIBS = $(shell pkg-config --libs $(PACKAGES)) -lZydis -liberty -lm

all: $(BUILD)/stakeout ## Build build/stakeout

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(Q)$(CC) $(CPPFLAGS) $(CFLAGS) $(PROJECT_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libstakeout.a: $(filter-out $(BUILD)/cli/main.o,$(OBJECTS))
	$(Q)rm -f $@ && $(AR) qcsT $@ $^

$(BUILD)/stakeout: $(BUILD)/cli/main.o $(BUILD)/libstakeout.a
	$(Q)$(CC) $(LDFLAGS) -pthread $(SANITIZE) $^ $(LDLIBS) -o $@

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/libstakeout.a
	$(Q)$(CC) $(LDFLAGS) -pthread $(SANITIZE) $^ $(LDLIBS) -lcmocka -o $@

# Programs that tests and benchmarks use to reach one part of stakeout alone.
$(BUILD)/tests/tools/%: $(BUILD)/tests/tools/%.o $(BUILD)/libstakeout.a
	$(Q)$(CC) $(LDFLAGS) -pthread $(SANITIZE) $^ $(LDLIBS) -o $@

-include $(shell find $(wildcard $(BUILD)) -name '*.d' $(if $(SAN),,-not -path 'build/san/*') </dev/null | grep '^build/')
-include $(wildcard $(FOLDERS:%=%/*.mk))
