/* Finds the virtual machine among a process's libraries, and gives the walks its walker. For whoever holds
 * the unwinder. */
#pragma once

#include "sampler/listed_functions.h"

struct virtual_machines {
    struct channel_writer *channel;
    struct rule_service *rules; /* from unwind_workers_create() */
    struct listed_functions *functions;
    unsigned gaps; /* enum gap */
};

/* After each walk of the thread. True if its process has got a walker, or lost one: it is then to be walked
 * again. */
bool virtual_machines_update(struct virtual_machines *machines, struct sampled_thread *thread,
                             const struct walk *walk);
/* After that. Tells the front if the VM has a new name for the thread. */
void virtual_machines_name_thread(struct virtual_machines *machines, struct sampled_thread *thread);
