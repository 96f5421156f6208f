/* From a source file's bytes to its text, however an editor saved it. */
#pragma once

#include <stddef.h>

/* UTF-8 without a byte-order mark, in which "\n" ends each line that the compiler of `path` counts. The
 * caller frees it. A zero byte follows both it and `bytes`. `*size` is that of `bytes`, and then of the
 * result. */
char *source_decode(const char *bytes, size_t *size, const char *path);
/* The same text with "\r\n" for each "\n". `*size` is as above. */
char *source_with_crlf(const char *text, size_t *size);
