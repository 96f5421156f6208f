/* The JVMs in a diagnosis. What is read of them lasts until cache_clear(). */
#pragma once

#include "diagnose/context.h"
#include "runtime/hotspot/objects.h"
#include "runtime/hotspot/thread_table.h"

struct java_machine {
    struct target_process *process;
    struct hotspot_vm *vm; /* NULL if it cannot be read */
    struct hotspot_thread_table threads;
    struct hotspot_heap_state heap; /* before the oldest of the cached pages was read */
};

/* NULL unless the thread's process is a JVM that we can read. */
struct java_machine *java_machine_of(struct dump_context *context, const struct dump_thread *thread);
void java_machine_destroy(struct java_machine *machine);
/* Drops the cached pages. */
void java_machine_refresh(struct java_machine *machine);
/* Whether no collection has been under way since that. */
bool java_machine_heap_is_unmoved(const struct java_machine *machine);

/* The thread's JavaThread; 0 for the VM's own threads and for those of libraries. */
uint64_t java_thread_of(struct dump_context *context, const struct java_machine *machine,
                        const struct dump_thread *thread);
/* Our id for a live JavaThread, or 0. */
pid_t java_thread_id(struct dump_context *context, const struct java_machine *machine, uint64_t java_thread);
