/* A live process's descriptors, from /proc/PID/fd and fdinfo; and /proc/locks. */
#pragma once

#include "target/open_file.h"

/* Leaves out what takes a stat(), which can block: a path's inode, and whether it is a FIFO. False if `fd` is
 * not open. */
bool proc_open_file(pid_t tid, int fd, struct open_file *file);
/* False if the deadline came first. */
bool proc_visit_descriptors(pid_t pid, uint64_t deadline_ns, descriptor_visitor *visit, void *context);
/* Whether we lack the right to see the process's descriptors. */
bool proc_hides_descriptors(pid_t pid);

/* Leaves all zeros and errno on failure. */
bool proc_descriptor_info(pid_t tid, int fd, struct descriptor_info *info);

/* Of the file system, from `mountinfo`; or 0. */
uint64_t proc_mount_device(pid_t tid, uint64_t mount_id);
/* The caller frees them. Each request follows the lock that blocks it. */
struct file_lock *proc_file_locks(size_t *count);
