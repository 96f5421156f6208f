/* Raw access to /proc, for the readers in this folder alone. Paths are formats such as "%d/task/%d/status".
 */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* The caller frees what these three return. NULL with errno on failure. */

char *proc_read(const char *format, ...) PRINTF_LIKE(1);
char *proc_read_link(const char *format, ...) PRINTF_LIKE(1);
/* The numbered entries of a folder, sorted. */
int *proc_list(size_t *count, const char *format, ...) PRINTF_LIKE(2);

struct proc_field {
    const char *key, *value;
};

/* Takes the next line of the form "key: value" off the text, which it changes. False at the end, or for NULL.
 */
bool proc_next_field(char **text, struct proc_field *field);
