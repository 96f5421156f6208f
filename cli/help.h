/* What stakeout says about itself, all from cli/options/table.h. Each prints to stdout. */
#pragma once

#include "cli/options.h"

#define STAKEOUT_VERSION "0.1.0"

void help_print(const struct options *options);
void help_print_version(void);

/* The manual page's scdoc source, with its lines @SYNOPSES@, @EXAMPLES@, @OPTIONS@ and @KEYS@ filled in. */
void manual_print(FILE *template);

/* For the shells' completion. `words` follow the program's name, and the last is the one being typed.
 * The first line says what belongs there: "files", "recordings", "folders", "command N" (a command line
 * that starts at word N, counted from 0) or "words". Those words follow, as "WORD<tab>DESCRIPTION". */
void completion_print(char *const *words, size_t count);
