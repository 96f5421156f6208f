/* What stakeout says on stderr. Text from targets is made printable here. */
#pragma once

#include "base/error.h"

/* Lines go to `print`, each with its line break, until this is called with NULL. */
void message_divert(void (*print)(void *context, const char *line), void *context);

/* "stakeout: " and one line. */
void message(const char *format, ...) PRINTF_LIKE(1);
/* Prints the error and its hint, and returns the exit status that goes with it. */
int message_error(const struct error *err);
