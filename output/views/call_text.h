/* A stack in a few words. */
#pragma once

#include "output/table.h"

/* "read < next_request (server.c:31) < main", or with the kernel's frames, "read [pipe_read] < ..." */
const char *describe_calls(struct table *table, const struct selection *selection, const struct path *whole);
