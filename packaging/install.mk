# Installing and packaging.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
ZSH_COMPLETIONS ?= $(DATADIR)/zsh/site-functions
VERSION = $(shell sed -n 's/.*define STAKEOUT_VERSION "\(.*\)"/\1/p' cli/help.h)
CAPSTONE_PACKAGE = $(if $(CAPSTONE),libcapstone$(shell $(PKG_CONFIG) --modversion capstone | cut -d . -f 1))

# $(call for_each_installed,COMMAND) runs COMMAND MODE SOURCE DESTINATION for each file.
define for_each_installed
	$(call $1,755,$(BUILD)/stakeout,$(BINDIR)/stakeout)
	$(call $1,644,$(BUILD)/stakeout.1,$(DATADIR)/man/man1/stakeout.1)
	$(call $1,644,packaging/completions/stakeout.bash,$(DATADIR)/bash-completion/completions/stakeout)
	$(call $1,644,packaging/completions/_stakeout,$(ZSH_COMPLETIONS)/_stakeout)
	$(call $1,644,packaging/completions/stakeout.fish,$(DATADIR)/fish/vendor_completions.d/stakeout.fish)
	$(foreach page,$(wildcard *.md docs/*.*),$(call $1,644,$(page),$(DATADIR)/doc/stakeout/$(page))
	)
endef
install_file = $(Q)install -D -m $1 $2 '$(DESTDIR)$3'
remove_file = $(Q)rm -f '$(DESTDIR)$3'

.PHONY: install uninstall man deb static
install: $(BUILD)/stakeout $(BUILD)/stakeout.1 ## Install under PREFIX (/usr/local); DESTDIR is honoured
	$(call for_each_installed,install_file)

uninstall: ## Remove what install put there
	$(call for_each_installed,remove_file)

man: $(BUILD)/stakeout.1 ## Show the manual page
	$(Q)man -l $<

$(BUILD)/stakeout.1: packaging/stakeout.1.scd $(BUILD)/stakeout
	$(Q)$(EMULATOR) $(BUILD)/stakeout __manual <$< >$@.scd && scdoc <$@.scd >$@

deb: $(BUILD)/stakeout $(BUILD)/stakeout.1 ## Build a Debian package in build/
	$(Q)rm -rf $(BUILD)/deb
	+@$(MAKE) install DESTDIR=$(BUILD)/deb/root PREFIX=/usr ZSH_COMPLETIONS=/usr/share/zsh/vendor-completions
	$(Q)packaging/deb.sh $(BUILD)/deb/root $(VERSION) $(BUILD) '$(CAPSTONE_PACKAGE)' $(if $(CROSS),arm64 $(SYSROOT))

static: $(PLAIN_BUILD)/static/stakeout ## Build build/static/stakeout, one file that needs nothing installed

# Only the sources that test the macro are compiled again, so no header may test it. cli/main.c is one.
STATIC_SOURCES := $(shell grep -l STAKEOUT_STATIC $(SOURCES) /dev/null)
STATIC_OBJECTS := $(STATIC_SOURCES:%.c=$(PLAIN_BUILD)/static/%.o)

# Depending on the usual object makes this depend on the headers and generated files that the source includes.
$(STATIC_OBJECTS): $(PLAIN_BUILD)/static/%.o: %.c $(BUILD)/%.o
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -DSTAKEOUT_STATIC

$(PLAIN_BUILD)/static/stakeout: $(STATIC_OBJECTS) $(BUILD)/packaging/static_elfutils.o $(BUILD)/libstakeout.a
	$(Q)$(LINK) -static -s -Wl,--eh-frame-hdr,--gc-sections \
		$(shell $(PKG_CONFIG) --static --libs $(PACKAGES)) $(PLAIN_LIBRARIES)
