/* Which processes have a pipe, a socket or a file open. Those that we may not inspect go unnoticed. */
#pragma once

#include "diagnose/context.h"

/* Given the text of a descriptor's fdinfo. */
typedef bool descriptor_filter(const char *info, const void *wanted);

/* The processes that have a descriptor which `filter`, unless NULL, accepts, and whose link in /proc ends
 * with the same name as `link`: the folders before it differ between mount namespaces. The list ends with 0,
 * and lasts as long as the diagnosis. `complete` becomes false if time ran out before all were searched. */
const pid_t *processes_with_open(struct dump_context *context, const char *link, descriptor_filter *filter,
                                 const void *wanted, bool *complete);

/* Whether a process's descriptors are hidden from us. */
bool descriptors_are_hidden(pid_t pid);
