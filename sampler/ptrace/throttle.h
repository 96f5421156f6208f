/* Keeps a CPU worker to its share of the CPU that it takes from the target, by leaving ticks out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one has left nothing out. */
struct throttle {
    uint64_t charged_ns;      /* the CPU time that is in `within_share_ns` */
    uint64_t within_share_ns; /* by then, the CPU time used so far is within its share */
    uint64_t first_tick;      /* from which ticks are being left out, or 0 */
};

/* `used_ns` is all that the worker has used; its last round began at `woke_ns`. */
void throttle_charge(struct throttle *throttle, uint64_t used_ns, uint64_t woke_ns);
/* How long to take no samples. With `has_backlog`, the queues behind the worker are full. */
uint64_t throttle_wait_ns(const struct throttle *throttle, bool has_backlog, uint64_t now_ns);
/* Notes whether this tick is left out, and gives how many just before it were. */
uint64_t throttle_note_tick(struct throttle *throttle, uint64_t tick, bool is_left_out);
