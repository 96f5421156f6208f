# ncurses reads a terminal's description from this text where the machine has none.
$(BUILD)/cli/top/xterm.h:
	@mkdir -p $(@D)
	$(Q)description=$$(infocmp -0 -q -Q2 xterm) && echo "#define XTERM_DESCRIPTION \"$$description\"" >$@

$(BUILD)/cli/top/screen.o: $(BUILD)/cli/top/xterm.h
