/* The goroutines of a running process, as its runtime lists them. */
#pragma once

#include "runtime/go/g_layout.h"

struct go_scheduler {
    struct go_process process;
    struct g_layout layout;
    uint64_t all_gs;       /* the address of runtime.allgs */
    uint64_t wait_reasons; /* that of their texts, or 0 */
};

/* By the runtime's numbers, which it has never used again for something else. */
enum goroutine_status {
    GOROUTINE_IDLE = 0,
    GOROUTINE_RUNNABLE = 1,
    GOROUTINE_RUNNING = 2,
    GOROUTINE_IN_SYSCALL = 3,
    GOROUTINE_WAITING = 4,
    GOROUTINE_DEAD = 6,
    GOROUTINE_COPYING_STACK = 8,
    GOROUTINE_PREEMPTED = 9,
    GOROUTINE_LEAKED = 10,
    GOROUTINE_DEAD_EXTRA = 11,
};

struct goroutine {
    uint64_t address, id;
    uint64_t creator_pc, start_pc;
    uint64_t pc, sp, stack_end; /* where it will go on; zeros unless it is at rest */
    uint64_t link;              /* its link register, if it rests where its function has no frame yet; or 0 */
    uint64_t wait_stamp;        /* see wait_times.h */
    uint32_t status;
    uint8_t wait_reason, switches;
};

/* False for a runtime that is not as we know it. */
bool go_scheduler_find(const struct go_process *process, struct go_scheduler *scheduler);

/* The address of each g, those of ended goroutines too; NULL if the list cannot be read. The caller frees
 * them. */
uint64_t *go_list_gs(const struct go_scheduler *scheduler, size_t *count);

/* From the layout's bytes of a g. False where they are not those of a g at that address. */
bool goroutine_decode(const struct g_layout *layout, uint64_t address, const unsigned char *g,
                      struct goroutine *goroutine);
bool goroutine_is_alive(const struct goroutine *goroutine);
/* Whether two reads show no sign that it has run, or that its stack has been moved, in between. */
bool goroutine_is_unmoved(const struct goroutine *before, const struct goroutine *after);

/* In Go's words: "chan receive", "syscall". The caller frees it. */
char *goroutine_state(const struct go_scheduler *scheduler, uint32_t status, uint8_t wait_reason);
