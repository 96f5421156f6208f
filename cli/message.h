/* What stakeout says on stderr. Text from targets is made printable here. */
#pragma once

#include "base/error.h"

/* "stakeout: " and one line. */
void message(const char *format, ...) PRINTF_LIKE(1);
/* Prints the error and its hint, and returns the exit status that goes with it. */
int message_error(const struct error *err);
