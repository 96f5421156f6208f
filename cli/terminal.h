/* What the terminal behind a descriptor can show. */
#pragma once

#include <stdbool.h>

/* False for a file or a pipe, for TERM=dumb, and under NO_COLOR. */
bool terminal_has_colour(int fd);
/* In columns; 0 for a file or a pipe. */
unsigned terminal_width(int fd);
