/* Finds out what one thread waits for, and who could end that wait. */
#pragma once

#include "diagnose/context.h"

/* Of the thread's last observation. */
struct wait wait_examine(struct dump_context *context, const struct dump_thread *thread);
/* Only its kind and its system call, for which the target is not asked. */
struct wait wait_outline(struct dump_context *context, const struct dump_thread *thread);

/* No other process can end such a wait, unless it has the same address space. */
bool waits_on_private_futex(const struct dump_thread *thread);

/* Each examines one kind of wait: it fills its `text` and what else it learns, and may correct its kind. */
void examine_child(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
void examine_file_lock(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
void examine_futex(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
void examine_poll(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);

/* Ends with 0. Includes the processes that it traces, since it can wait for those too. */
const pid_t *children_of(struct dump_context *context, pid_t pid);
