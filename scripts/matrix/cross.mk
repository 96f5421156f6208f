# `make ARCH=aarch64` on another processor.

ifneq ($(CROSS),aarch64)
$(error ARCH=$(CROSS): the only other processor that can be built for is aarch64)
endif
ifneq ($(filter check test soak bench demo fuzz matrix,$(MAKECMDGOALS)),)
$(error ARCH=aarch64 only builds, lints and runs `units`. `make matrix SYSTEMS='arm64-*'` runs the other tests)
endif

TOOLCHAIN := $(shell $(PYTHON) -m scripts.matrix.cross)
ifeq ($(TOOLCHAIN),)
$(error there is no compiler for aarch64)
endif

SYSROOT := $(TOOLCHAIN)/sysroot
CC := $(TOOLCHAIN)/bin/gcc
AR := aarch64-linux-gnu-ar
PKG_CONFIG := $(TOOLCHAIN)/bin/pkg-config
EMULATOR := $(TOOLCHAIN)/bin/run
CLANG_TARGET := --target=aarch64-linux-gnu --sysroot=$(SYSROOT)
