/* The title that a process has written over its arguments, as PostgreSQL and nginx do. */
#pragma once

#include "target/thread.h"

/* "" for a process that has none. `name` is the kernel's for it. Can wait for the mmap lock. */
void proc_title(pid_t pid, const char *name, char title[TITLE_SIZE]);
