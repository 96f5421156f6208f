/* --stall: notices, while it goes on, what aggregate/stalls.h finds afterwards; and a long wait for one lock.
 * Times count from the start of the run. */
#pragma once

#include "cli/options.h"

struct stall_trigger *stall_trigger_create(const struct options *options, struct error *err);
/* Accepts NULL. */
void stall_trigger_destroy(struct stall_trigger *trigger);

void stall_trigger_observe(struct stall_trigger *trigger, const struct session *session, uint32_t id);
void stall_trigger_end_thread(struct stall_trigger *trigger, uint32_t thread);

struct stall_status {
    /* Of a stall that has just become long enough, until the next check; or NULL. Each is told once. */
    const char *reason, *process_name;
    pid_t tid;
    bool is_over;    /* that one, already */
    bool lasts;      /* some stall that has been told of went on after the last check */
    bool is_near;    /* a running thread will soon have stalled */
    uint64_t due_ns; /* when to check again, if no observation comes; or UINT64_MAX */
};

struct stall_status stall_trigger_check(struct stall_trigger *trigger, const struct session *session,
                                        uint64_t now_ns);
/* The threads that wait for a lock now are part of a hang, and will not be told of. */
void stall_trigger_excuse_lock_waits(struct stall_trigger *trigger);
