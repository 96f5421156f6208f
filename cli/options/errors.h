/* The messages for a word that the parser does not accept. Each fills a usage error and returns false. */
#pragma once

#include "cli/options/table.h"

/* `word` as typed. `letter` is the unknown one in a word of short options, or 0. */
bool refuse_option(const char *word, int letter, struct error *err);
bool refuse_missing_value(const struct option_spec *spec, struct error *err);
bool refuse_for_command(const struct option_spec *spec, enum command command, struct error *err);
/* A word that is no option, given to a command that reads no files. */
bool refuse_operand(const struct options *options, const char *word, struct error *err);
