/* How much of a terminal's line printable UTF-8 takes. */
#pragma once

#include <stddef.h>

/* In columns. */
size_t text_width(const char *text);
/* The length in bytes of the longest start of `text` that takes at most `columns`. */
size_t text_fitting(const char *text, size_t columns);
