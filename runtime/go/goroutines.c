#include "runtime/go/goroutines.h"

#include "base/memory.h"
#include "base/text.h"

enum { MOST_GS = 1 << 26, MOST_REASONS = 64, MOST_REASON_BYTES = 64, LIST_ATTEMPTS = 4 };
/* The collector adds it to the status while it reads the stack. */
enum { STATUS_SCANNED = 0x1000 };

struct go_slice {
    uint64_t items, count, capacity;
};

struct go_string {
    uint64_t text, length;
};

bool goroutine_decode(const struct g_layout *layout, uint64_t address, const unsigned char *g,
                      struct goroutine *goroutine)
{
    uint32_t status = g_field_of(layout, g, G_STATUS) & ~(uint64_t)STATUS_SCANNED;
    bool waits = status == GOROUTINE_WAITING || status == GOROUTINE_LEAKED;
    bool is_in_syscall = status == GOROUTINE_IN_SYSCALL;
    *goroutine = (struct goroutine){
        .address = address,
        .id = g_field_of(layout, g, G_ID),
        .creator_pc = g_field_of(layout, g, G_CREATOR_PC),
        .start_pc = g_field_of(layout, g, G_START_PC),
        .wait_stamp = waits || is_in_syscall ? g_field_of(layout, g, G_WAIT_SINCE) : 0,
        .status = status,
        .wait_reason = waits ? g_field_of(layout, g, G_WAIT_REASON) : 0,
        .switches = g_field_of(layout, g, G_SWITCHES),
    };
    uint64_t sp = g_field_of(layout, g, is_in_syscall ? G_SYSCALL_SP : G_SAVED_SP);
    uint64_t stack_end = g_field_of(layout, g, G_STACK_HIGH);
    if ((waits || is_in_syscall || status == GOROUTINE_RUNNABLE || status == GOROUTINE_PREEMPTED) && sp &&
        sp >= g_field_of(layout, g, G_STACK_LOW) && sp < stack_end) {
        goroutine->pc = g_field_of(layout, g, is_in_syscall ? G_SYSCALL_PC : G_SAVED_PC);
        goroutine->link = is_in_syscall ? 0 : g_field_of(layout, g, G_SAVED_LINK);
        goroutine->sp = sp;
        goroutine->stack_end = stack_end;
    }
    /* For a moment, a g that is being made or used again has no pointer to itself. */
    return g_field_of(layout, g, G_SELF) == address || !goroutine_is_alive(goroutine);
}

bool goroutine_is_alive(const struct goroutine *goroutine)
{
    return goroutine->status != GOROUTINE_IDLE && goroutine->status != GOROUTINE_DEAD &&
           goroutine->status != GOROUTINE_DEAD_EXTRA;
}

bool goroutine_is_unmoved(const struct goroutine *before, const struct goroutine *after)
{
    return before->id == after->id && before->status == after->status &&
           before->wait_reason == after->wait_reason && before->switches == after->switches &&
           before->pc == after->pc && before->sp == after->sp && before->stack_end == after->stack_end;
}

static bool read_heap(const struct go_process *process, uint64_t address, void *buffer, size_t size)
{
    struct target *target = process->target;
    return target->read_resident(target, process->pid, process->tid, address, buffer, size) == size;
}

static bool read_slice(const struct go_process *process, uint64_t address, struct go_slice *slice)
{
    return go_read_static(process, address, slice, sizeof *slice) && slice->count > 0 &&
           slice->count <= MIN(slice->capacity, MOST_GS);
}

/* The first g is the main goroutine's, or in a library the one that started the runtime. */
static bool lists_gs(const struct go_scheduler *scheduler, uint64_t address)
{
    const struct go_process *process = &scheduler->process;
    struct go_slice slice;
    uint64_t first;
    unsigned char g[MOST_G_BYTES];
    return read_slice(process, address, &slice) && read_heap(process, slice.items, &first, sizeof first) &&
           read_heap(process, first, g, scheduler->layout.size) &&
           g_field_of(&scheduler->layout, g, G_SELF) == first;
}

/* NULL where there is no such text. */
static char *read_reason(const struct go_process *process, uint64_t table, uint8_t reason)
{
    struct go_string string;
    char text[MOST_REASON_BYTES + 1] = "";
    bool is_read = go_read_static(process, table + reason * sizeof string, &string, sizeof string) &&
                   string.length > 0 && string.length <= MOST_REASON_BYTES &&
                   go_read_static(process, string.text, text, string.length);
    return is_read ? text_copy(text) : NULL;
}

/* The table begins with the one reason that has no text. */
static bool lists_wait_reasons(const struct go_process *process, uint64_t address)
{
    struct go_string none;
    if (!go_read_static(process, address, &none, sizeof none) || none.length > 0)
        return false;
    for (unsigned reason = 1; reason < MOST_REASONS; reason++) {
        SCOPED(free_memory) char *text = read_reason(process, address, reason);
        if (!text || strcmp(text, "chan receive") == 0)
            return text;
    }
    return false;
}

static uint64_t find_wait_reasons(const struct go_process *process, const char *function)
{
    struct go_references references = go_references_of(process, function);
    for (size_t i = 0; i < references.count; i++)
        if (lists_wait_reasons(process, references.addresses[i]))
            return references.addresses[i];
    return 0;
}

bool go_scheduler_find(const struct go_process *process, struct go_scheduler *scheduler)
{
    *scheduler = (struct go_scheduler){.process = *process};
    if (!g_layout_find(process, &scheduler->layout))
        return false;
    struct go_references references = go_references_of(process, "runtime.forEachG");
    for (size_t i = 0; i < references.count && !scheduler->all_gs; i++)
        if (lists_gs(scheduler, references.addresses[i]))
            scheduler->all_gs = references.addresses[i];
    /* waitReason.String is inlined in goroutineheader, except in a build for a debugger. */
    scheduler->wait_reasons = find_wait_reasons(process, "runtime.goroutineheader")
                                  ?: find_wait_reasons(process, "runtime.waitReason.String");
    return scheduler->all_gs != 0;
}

/* As the list grows it moves, and its old place is used for other things. */
uint64_t *go_list_gs(const struct go_scheduler *scheduler, size_t *count)
{
    const struct go_process *process = &scheduler->process;
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        struct go_slice before, after;
        if (!read_slice(process, scheduler->all_gs, &before))
            continue;
        SCOPED(free_memory) uint64_t *gs = allocate(before.count, sizeof *gs);
        *count = before.count;
        if (read_heap(process, before.items, gs, before.count * sizeof *gs) &&
            read_slice(process, scheduler->all_gs, &after) && after.items == before.items)
            return TAKE(gs);
    }
    *count = 0;
    return NULL;
}

char *goroutine_state(const struct go_scheduler *scheduler, uint32_t status, uint8_t wait_reason)
{
    static const char *const names[] = {
        [GOROUTINE_RUNNABLE] = "runnable",       [GOROUTINE_RUNNING] = "running",
        [GOROUTINE_IN_SYSCALL] = "syscall",      [GOROUTINE_WAITING] = "waiting",
        [GOROUTINE_COPYING_STACK] = "copystack", [GOROUTINE_PREEMPTED] = "preempted",
        [GOROUTINE_LEAKED] = "leaked",
    };
    SCOPED(free_memory) char *reason = read_reason(&scheduler->process, scheduler->wait_reasons, wait_reason);
    if (reason)
        return text_format("%s%s", reason, status == GOROUTINE_LEAKED ? " (leaked)" : "");
    return text_copy((status < COUNT_OF(names) ? names[status] : NULL) ?: "unknown");
}
