# `make help` lists the targets.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
MAKEFLAGS += --no-builtin-rules --no-print-directory

# For a make that this one starts: every core, unless the user gave -j.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# The processor that the command line names, unless it is this machine's. Other tools set ARCH in the environment.
CROSS := $(if $(filter command,$(origin ARCH)),$(filter-out $(shell uname -m),$(ARCH)))

ifneq ($(filter setup,$(MAKECMDGOALS)),)

# The other goals go to a second make, which reads this file again once the compiler and pkg-config are installed.
AFTER_SETUP := $(filter-out setup,$(MAKECMDGOALS))
TESTING := $(filter check test soak lint lint-% format bench matrix fuzz,$(AFTER_SETUP))
.PHONY: $(MAKECMDGOALS) setup-and-go-on
setup: ## Install the packages that the other goals of the same call need: `make setup check`
$(MAKECMDGOALS): setup-and-go-on
	@:
setup-and-go-on:
	@scripts/setup.sh build $(if $(TESTING),test) $(filter bench matrix fuzz,$(AFTER_SETUP)) \
		$(if $(CROSS)$(filter matrix,$(AFTER_SETUP)),cross)
	$(if $(AFTER_SETUP),+@$(MAKE) $(AFTER_SETUP))

else

PLAIN_BUILD := build$(CROSS:%=/%)
BUILD := $(PLAIN_BUILD)$(if $(SAN),/san)
Q := $(if $(V),,@)
PYTHON ?= /usr/bin/python3
PKG_CONFIG ?= pkg-config
ifdef CROSS
include scripts/matrix/cross.mk
endif

# In order: a folder includes only those before it.
FOLDERS := base arch elf target attach unwind symbols runtime sampler diagnose aggregate output cli
# Of the folders in arch/, only that for the compiler's target is built. But a recording may come from any processor.
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
SOURCES := $(sort $(shell find $(wildcard $(FOLDERS:arch=arch/$(ARCH))) -name '*.c') \
	$(wildcard arch/*.c arch/*/disassembler.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
UNITS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c tests/unit/$(ARCH)/*.c))
# Programs that tests and benchmarks use to reach one part of stakeout alone.
TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))

# Warnings are errors in `make check`, and for the compiler and flags that it is known to pass with.
WERROR ?= $(if $(CFLAGS),,$(filter 12,$(shell $(CC) -dumpversion)))
STRICT := $(if $(WERROR),-Werror)
CFLAGS ?= -O2 -g
SANITIZE := $(if $(SAN),-O1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
# $(call if_declared,HEADER,FUNCTION,TEXT)
if_declared = $(shell echo 'void *f = $2;' | $(CC) $(CPPFLAGS) -include $1 -fsyntax-only -xc - 2>/dev/null && echo $3)
# The disassemblers are optional: some distributions have no Zydis, or version 3 with its other interface.
ZYDIS := $(call if_declared,Zydis/Zydis.h,ZydisDecoderDecodeFull,-lZydis)
# Capstone is loaded when it is needed. Its version 6 has other names.
CAPSTONE := $(call if_declared,capstone/capstone.h,(char *)cs_regs_access + CS_ARCH_ARM64,capstone)
PROJECT_CFLAGS = -std=gnu11 -D_GNU_SOURCE -I. -Iarch/$(ARCH) -I$(BUILD) -pthread -Wall -Wextra -Wshadow \
	-Wstrict-prototypes -Wmissing-prototypes $(STRICT) $(SANITIZE) $(if $(ZYDIS),,-DSTAKEOUT_WITHOUT_ZYDIS) \
	$(if $(CAPSTONE),,-DSTAKEOUT_WITHOUT_CAPSTONE)
PACKAGES := libunwind-ptrace libunwind-generic libdw libelf sqlite3 jansson libprotobuf-c zlib liblzma libzstd liblz4 ncursesw
# Those that pkg-config may not know. Before 2.34, glibc has dlopen and the timers in libraries of their own.
PLAIN_LIBRARIES := -ldeflate -liberty -lm -ldl -lrt
LDLIBS = $(shell $(PKG_CONFIG) --libs $(PACKAGES)) $(ZYDIS) $(PLAIN_LIBRARIES)

COMPILE = $(CC) $(CPPFLAGS) $(CFLAGS) $(PROJECT_CFLAGS) -MMD -MP -c $< -o $@
LINK = $(CC) $(LDFLAGS) -pthread $(SANITIZE) -Wl,--as-needed $^ -o $@

.PHONY: all objects programs demo demo-programs clean help FORCE
all: $(BUILD)/stakeout ## Build build/stakeout

objects: $(OBJECTS)

programs: all $(UNITS) $(TOOLS)

# $(call remember,TEXT) rewrites the target only when TEXT has changed, so that others can depend on TEXT.
remember = @mkdir -p $(@D); text='$(subst ','\'',$1)'; [ "$$text" = "$$(cat $@ 2>&1)" ] || printf '%s\n' "$$text" >$@

$(BUILD)/flags: FORCE
	@test -f arch/$(ARCH)/machine.h || { echo '$(CC) compiles for "$(ARCH)", which arch/ does not have.'; false; }
	@$(PKG_CONFIG) --exists --print-errors $(PACKAGES) || { echo 'Run `make setup` to install what is missing.'; false; }
	$(call remember,$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $(STRICT) $(SANITIZE) $(ZYDIS) $(CAPSTONE))

$(BUILD)/sources: FORCE
	$(call remember,$(SOURCES))

$(BUILD)/%.o: %.c | $(BUILD)/flags
	@mkdir -p $(@D)
	$(Q)$(COMPILE)

$(OBJECTS) $(UNITS:=.o) $(TOOLS:=.o): $(BUILD)/flags

$(BUILD)/libstakeout.a: $(filter-out $(BUILD)/cli/main.o,$(OBJECTS)) $(BUILD)/sources
	$(Q)rm -f $@ && $(AR) qcsT $@ $(filter %.o,$^)

$(BUILD)/stakeout: $(BUILD)/cli/main.o $(BUILD)/libstakeout.a
	$(Q)$(LINK) $(LDLIBS)
	$(if $(ZYDIS),,@echo 'Zydis 4 was not found, so $@ leaves out --view disasm for x86-64.')
	$(if $(CAPSTONE),,@echo 'Capstone 4 was not found, so $@ leaves out --view disasm for aarch64.')

$(UNITS) $(TOOLS): %: %.o $(BUILD)/libstakeout.a
	$(Q)$(LINK) $(LDLIBS) $(if $(filter $@,$(UNITS)),-lcmocka)

demo: ## Build, then profile a small running program
	+@$(MAKE) $(JOBS) demo-programs
	$(Q)scripts/demo.sh $(BUILD)

demo-programs: all $(BUILD)/demo

$(BUILD)/demo: scripts/demo.c
	@mkdir -p $(@D)
	$(Q)$(CC) -O1 -g -pthread $< -o $@

clean: ## Remove everything that was built
	rm -rf build

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | sort | expand -t 12
	@printf '\n%s\n' 'SAN=1 builds in build/san, with ASan and UBSan. V=1 shows the commands.' \
		'ARCH=aarch64 builds for that processor, in build/aarch64.'

include $(wildcard $(FOLDERS:%=%/*.mk) scripts/*.mk packaging/*.mk)
-include $(wildcard $(OBJECTS:.o=.d) $(UNITS:=.d) $(TOOLS:=.d))

endif
