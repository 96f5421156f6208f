/* Each wait in text, and who could end it. */
#pragma once

#include "diagnose/context.h"

/* Reads what the thread's last observation waits for. */
struct wait wait_examine(struct dump_context *context, const struct dump_thread *thread);

/* Only its kind and its system call, which reads nothing. */
struct wait wait_outline(struct dump_context *context, const struct dump_thread *thread);
/* For a holder that was read while the lock changed hands. */
void wait_forget_holder(struct wait *wait);

/* Whether a wait of this kind can have a holder or peers. */
bool wait_can_name_others(enum wait_kind kind);

/* The parts of wait_examine(). Each fills `text` and what else it learns, and may correct the kind. */
void examine_futex(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
void examine_child(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
void examine_descriptor(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
void examine_file_lock(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);
void examine_poll(struct dump_context *context, const struct dump_thread *thread, struct wait *wait);

/* Sets the holder and the owner from an id that was found in the lock at `wait->address`. */
void find_holder(struct dump_context *context, const struct dump_thread *waiter, pid_t inner_tid, bool shared,
                 struct wait *wait);
/* The mutex that a parked thread was refused, and its holder's inner id. False unless just one can be meant.
 */
bool find_refused_mutex(struct dump_context *context, const struct dump_thread *parked, uint64_t *address,
                        pid_t *inner_tid);

/* `pids` ends with 0, and must last as long as the diagnosis. */
void wait_set_peers(struct wait *wait, const pid_t *pids);
