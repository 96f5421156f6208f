/* The one way to fail: fill an error, return false or NULL. Only cli/ prints it. */
#pragma once

#include <stdbool.h>

struct error {
    char message[1024]; /* the cause, without a full stop */
    char hint[1024];    /* what the user can do about it, or empty */
    int code;           /* errno, or 0 */
    bool usage;         /* the user typed something wrong: exit status 2 */
};

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Each of these returns false, so that a caller can write `return fail(...)`. */
bool fail(struct error *err, const char *format, ...) PRINTF_LIKE(2);
bool fail_usage(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Appends ": " and the text for errno. */
bool fail_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Adds the hint to an error that is already filled. */
bool fail_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2);
