/* The parts of the verdict. Each adds findings, and gives their threads a role, which later ones respect. */
#pragma once

#include "diagnose/inquiry.h"

/* Deadlocks; and unless `proven_only`, cycles that a timeout or another thread may yet break. */
void find_cycles(struct inquiry *inquiry, bool proven_only);
/* Locks whose holder is gone. */
void find_abandoned_locks(struct inquiry *inquiry);
void find_stopped_processes(struct inquiry *inquiry);
void find_disk_waits(struct inquiry *inquiry);
void find_queues(struct inquiry *inquiry, const struct lookout *lookout);
void find_spins(struct inquiry *inquiry, const struct lookout *lookout);
/* Fills the diagnosis's groups, once the threads have their roles. */
void group_by_stack(struct inquiry *inquiry);
/* What the other threads do. Needs the groups. */
void tell_what_was_seen(struct inquiry *inquiry);
