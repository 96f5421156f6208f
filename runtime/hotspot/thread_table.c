#include "runtime/hotspot/thread_table.h"

#include "base/memory.h"
#include "runtime/hotspot/threads.h"

struct table_reader {
    const struct hotspot_vm *vm;
    struct hotspot_thread_table table;
};

/* Its top is the distance of the first free slot from the thread's address. */
static void read_lock_stack(const struct hotspot_vm *vm, struct hotspot_thread_entry *entry)
{
    uint64_t stack = hotspot_address(vm, entry->thread, VM_THREAD_LOCK_STACK);
    uint64_t first = hotspot_address(vm, stack, VM_LOCK_STACK_ITEMS);
    uint64_t used = entry->thread + hotspot_get(vm, stack, VM_LOCK_STACK_TOP) - first;
    if (vm->has[VM_THREAD_LOCK_STACK] && used <= sizeof entry->locked)
        hotspot_read(vm->memory, first, entry->locked, used);
}

static bool add_entry(void *context, uint64_t thread, pid_t tid)
{
    struct table_reader *reader = context;
    const struct hotspot_vm *vm = reader->vm;
    uint64_t top = hotspot_get(vm, thread, VM_THREAD_STACK_TOP);
    struct hotspot_thread_entry *entry = APPEND(reader->table.entries, reader->table.count);
    *entry = (struct hotspot_thread_entry){
        .thread = thread,
        .tid = tid,
        .stack_bottom = top - MIN(hotspot_get(vm, thread, VM_THREAD_STACK_BYTES), top),
        .stack_top = top,
        .owner_id = hotspot_get(vm, thread, VM_THREAD_OWNER_ID),
    };
    read_lock_stack(vm, entry);
    return true;
}

static int compare_ids(const void *left, const void *right)
{
    const struct hotspot_thread_entry *a = left, *b = right;
    return COMPARE(a->tid, b->tid);
}

struct hotspot_thread_table hotspot_thread_table_read(const struct hotspot_vm *vm)
{
    struct table_reader reader = {.vm = vm};
    hotspot_visit_threads(vm, add_entry, &reader);
    sort(reader.table.entries, reader.table.count, sizeof *reader.table.entries, compare_ids);
    return reader.table;
}

uint64_t hotspot_thread_table_find(const struct hotspot_thread_table *table, pid_t tid)
{
    const struct hotspot_thread_entry key = {.tid = tid},
                                      *entry = table->count ? bsearch(&key, table->entries, table->count,
                                                                      sizeof key, compare_ids)
                                                            : NULL;
    return entry ? entry->thread : 0;
}
