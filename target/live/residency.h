/* Which pages of a target can be read without a fault that the program could notice, or that could wait for
 * it, as one on a userfaultfd region or a FUSE file does. These calls can block on the target's mmap lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Sets a flag for each of `count` pages, from the one that holds `address`: whether it is in memory or in
 * swap. Where the kernel does not tell us, sets them all and returns false. */
bool pages_resident(pid_t pid, pid_t tid, uint64_t address, size_t count, bool *resident);

enum mm_file { MM_PAGEMAP, MM_MAPS, MM_FILE_COUNT };

/* A descriptor, or -1. Where they are plentiful, the calling thread keeps it for a while. It describes the
 * address space that the process had when it was opened: the old one after an exec, and the parent's after
 * vfork and exec. */
int mm_file_get(pid_t pid, pid_t tid, enum mm_file file);
/* After each use. Closes it unless it is kept. */
void mm_file_release(int *fd);
/* For when an answer looks out of date. */
void mm_files_close(pid_t pid);
