/* Strings. The caller frees each `char *` that is returned. */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* What Windows editors put at the start of a file. */
#define UTF8_BOM "\xef\xbb\xbf"

__attribute__((returns_nonnull)) char *text_copy(const char *text);
__attribute__((returns_nonnull)) char *text_format(const char *format, ...) PRINTF_LIKE(1);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *text_vformat(const char *format,
                                                                          va_list arguments);

/* Valid UTF-8 that cannot control a terminal: each byte of a control character, of a change of writing
 * direction or of a malformed sequence is spelled `\xNN`. Applying it twice changes nothing. */
__attribute__((returns_nonnull)) char *text_printable(const char *text);

/* In UTF-8, whatever the locale. A number that is no character gives U+FFFD. */
void text_write_character(FILE *out, uint64_t code);

/* Whether the `length` bytes at `text` are `word`. */
bool text_span_is(const char *text, size_t length, const char *word);
bool text_starts_with(const char *text, const char *prefix);
/* `prefixes` ends with NULL. */
bool text_starts_with_any(const char *text, const char *const *prefixes);
bool text_ends_with(const char *text, const char *suffix);
/* What follows the last slash. */
const char *path_base_name(const char *path);
/* The path of `name` in the folder that holds `path`; the caller frees it. */
char *path_beside(const char *path, const char *name);

/* How many of a terminal's columns printable UTF-8 takes. */
size_t text_width(const char *text);
/* The length in bytes of the longest start of `text` that takes at most `columns`. */
size_t text_fitting(const char *text, size_t columns);
