/* The VM's JavaThreads: those that can run Java code, and its compilers. */
#pragma once

#include "base/intern.h"
#include "runtime/hotspot/vm.h"

/* Visits them from the newest on, until `visit` gives false. `tid` is the id in the process's own PID
 * namespace. Threads that begin or end meanwhile may be missed. */
void hotspot_visit_threads(const struct hotspot_vm *vm,
                           bool (*visit)(void *context, uint64_t thread, pid_t tid), void *context);
/* 0 if it has none yet, or is no thread any more. */
pid_t hotspot_thread_id(const struct hotspot_vm *vm, uint64_t thread);

/* Its java.lang.Thread; 0 unless that object refers back to it. */
uint64_t hotspot_thread_object(const struct hotspot_vm *vm, uint64_t thread);
/* Up to `most` characters of its name, which the caller frees; or NULL. Where references may be stale, a name
 * is given only if it begins with `kernel_name`, or is "main". */
char *hotspot_thread_name(const struct hotspot_vm *vm, uint64_t thread, const char *kernel_name, size_t most);

/* Finds threads by id, without a search of all for each. Zeroed at first. */
struct hotspot_thread_index {
    struct intern_table tids;
    uint64_t *threads; /* by the number of the id */
    size_t count;
    uint64_t searched_ns; /* when the last search began */
    uint64_t full_search_due_ns;
};

/* 0 if a search from `since_ns` on has not found it. */
uint64_t hotspot_thread_find(struct hotspot_thread_index *index, const struct hotspot_vm *vm, pid_t tid,
                             uint64_t since_ns);
void hotspot_thread_index_clear(struct hotspot_thread_index *index);
