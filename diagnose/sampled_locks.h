/* Which lock a sampled thread waits for, and who holds it, while a run goes on. */
#pragma once

#include "diagnose/waits/libc_lock_layouts.h"
#include "target/target.h"

struct lock_wait_call {
    struct wait_class class;
    struct syscall_entry call;
};

/* Reads the lock in a copy of the sampler's. Asks the target nothing. */
void read_copied_lock(const struct lock_wait_call *wait, const struct lock_copy *copy,
                      struct lock_facts *lock);
/* "mutex accounts_lock". The caller frees it. */
char *name_sampled_lock(const struct session *session, uint32_t process, enum wait_kind kind,
                        uint64_t address);

/* False for a lock of Python or Java, and one on a file. */
bool lock_is_named_by_call(const struct lock_wait_call *wait);
/* Whether only the target can tell the holder: of those, and of a lock that processes may share. */
bool lock_needs_examining(const struct lock_wait_call *wait);

struct examined_lock {
    uint32_t waiter, holder; /* the session's ids; the holder's may be NO_ID */
    const char *name;
    uint64_t address; /* 0 for a lock on a file */
};

typedef void examined_lock_visitor(void *context, const struct examined_lock *lock);
/* Examines those threads as a dump does. Visits the ones that are still in the wait of their last
 * observation.
 */
void examine_sampled_locks(struct target *target, const struct session *session, const uint32_t *threads,
                           size_t count, examined_lock_visitor *visit, void *visitor_context);
