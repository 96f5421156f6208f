/* JSON strings, written straight to a stream: for the rows that are too many to make a jansson value of
 * each. */
#pragma once

#include <stdio.h>

/* What goes between the quotes. `text` must be valid UTF-8. */
void json_text_write_part(FILE *out, const char *text);
/* With the quotes; NULL is written as null. */
void json_text_write(FILE *out, const char *text);
