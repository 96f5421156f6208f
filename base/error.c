#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_INTO(buffer, format)                             \
    do {                                                        \
        va_list arguments;                                      \
        va_start(arguments, format);                            \
        vsnprintf(buffer, sizeof(buffer), (format), arguments); \
        va_end(arguments);                                      \
    } while (0)

bool fail(struct error *err, const char *format, ...)
{
    *err = (struct error){0};
    FORMAT_INTO(err->message, format);
    return false;
}

bool fail_usage(struct error *err, const char *format, ...)
{
    *err = (struct error){.usage = true};
    FORMAT_INTO(err->message, format);
    return false;
}

bool fail_errno(struct error *err, const char *format, ...)
{
    *err = (struct error){.code = errno};
    FORMAT_INTO(err->message, format);
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %s", strerror(err->code));
    return false;
}

bool fail_hint(struct error *err, const char *format, ...)
{
    FORMAT_INTO(err->hint, format);
    return false;
}
