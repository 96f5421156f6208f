#include "runtime/hotspot/thread_table.h"

#include "base/memory.h"
#include "runtime/hotspot/objects.h"
#include "runtime/hotspot/threads.h"

struct hotspot_thread_range {
    uint64_t start, size, thread;
};

static void map_add(struct hotspot_thread_map *map, uint64_t start, uint64_t size, uint64_t thread)
{
    if (start && size)
        *APPEND(map->ranges, map->count) = (struct hotspot_thread_range){start, size, thread};
}

static int compare_starts(const void *left, const void *right)
{
    const struct hotspot_thread_range *a = left, *b = right;
    return COMPARE(a->start, b->start);
}

/* A thread may have an object on its lock stack twice. Two threads have it only if it changed hands while
 * they were read. */
static void map_finish(struct hotspot_thread_map *map)
{
    sort(map->ranges, map->count, sizeof *map->ranges, compare_starts);
    size_t kept = 0;
    for (size_t i = 0; i < map->count; i++) {
        if (kept == 0 || map->ranges[kept - 1].start != map->ranges[i].start)
            map->ranges[kept++] = map->ranges[i];
        else if (map->ranges[kept - 1].thread != map->ranges[i].thread)
            map->ranges[kept - 1].thread = 0;
    }
    map->count = kept;
}

static int compare_with_range(const void *key, const void *item)
{
    const struct hotspot_thread_range *range = item;
    uint64_t number = *(const uint64_t *)key;
    return number < range->start ? -1 : number - range->start >= range->size;
}

uint64_t hotspot_thread_map_find(const struct hotspot_thread_map *map, uint64_t number)
{
    const struct hotspot_thread_range *range =
        map->count ? bsearch(&number, map->ranges, map->count, sizeof *range, compare_with_range) : NULL;
    return range ? range->thread : 0;
}

struct table_reader {
    const struct hotspot_vm *vm;
    struct hotspot_thread_table *table;
};

static bool add_thread(void *context, uint64_t thread, pid_t tid)
{
    const struct table_reader *reader = context;
    const struct hotspot_vm *vm = reader->vm;
    struct hotspot_thread_table *table = reader->table;
    uint64_t top = hotspot_get(vm, thread, VM_THREAD_STACK_TOP);
    uint64_t size = MIN(hotspot_get(vm, thread, VM_THREAD_STACK_BYTES), top);
    map_add(&table->tids, (uint64_t)tid, 1, thread);
    map_add(&table->owners, thread, 1, thread);
    map_add(&table->owners, top - size, size, thread);
    map_add(&table->owners, hotspot_get(vm, thread, VM_THREAD_OWNER_ID), 1, thread);
    return true;
}

void hotspot_thread_table_read(struct hotspot_thread_table *table, const struct hotspot_vm *vm)
{
    hotspot_thread_table_clear(table);
    hotspot_visit_threads(vm, add_thread, &(struct table_reader){vm, table});
    map_finish(&table->tids);
    map_finish(&table->owners);
}

void hotspot_thread_table_clear(struct hotspot_thread_table *table)
{
    free(table->tids.ranges);
    free(table->owners.ranges);
    free(table->locked.ranges);
    *table = (struct hotspot_thread_table){0};
}

/* The stack's top is the distance of its first free slot from the thread's address. */
static void add_lock_stack(struct hotspot_thread_map *map, const struct hotspot_vm *vm, uint64_t thread)
{
    enum { CAPACITY = 8, TAG_MASK = 3, HAS_MONITOR = 2 };
    uint64_t stack = hotspot_address(vm, thread, VM_THREAD_LOCK_STACK);
    uint64_t first = hotspot_address(vm, stack, VM_LOCK_STACK_ITEMS);
    uint64_t count = (thread + hotspot_get(vm, stack, VM_LOCK_STACK_TOP) - first) / sizeof first;
    for (size_t i = 0; count <= CAPACITY && i < count; i++) {
        uint64_t object = hotspot_follow_forwarding(vm, hotspot_word(vm->memory, first + i * sizeof first));
        uint64_t mark = hotspot_word(vm->memory, object);
        map_add(map, object, 1, thread);
        if ((mark & TAG_MASK) == HAS_MONITOR)
            map_add(map, mark - HAS_MONITOR, 1, thread);
    }
}

static void read_lock_stacks(struct hotspot_thread_table *table, const struct hotspot_vm *vm)
{
    table->lock_readings++;
    table->collections = hotspot_collections(vm);
    table->locked.count = 0;
    for (size_t i = 0; i < table->tids.count; i++)
        add_lock_stack(&table->locked, vm, table->tids.ranges[i].thread);
    map_finish(&table->locked);
}

/* An object's mark word leads to its monitor, which never moves. With compact headers it does not, and only
 * the object's address is left, which is good until the next collection. */
uint64_t hotspot_thread_table_find_locker(struct hotspot_thread_table *table, const struct hotspot_vm *vm,
                                          uint64_t monitor, uint64_t object)
{
    enum { MOST_READINGS = 8 }; /* or constant collection would cost a reading for each waiter */
    if (!vm->has[VM_THREAD_LOCK_STACK] || hotspot_is_collecting(vm))
        return 0;
    if (table->lock_readings == 0 || table->collections != hotspot_collections(vm)) {
        if (table->lock_readings == MOST_READINGS)
            return 0;
        read_lock_stacks(table, vm);
    }
    return hotspot_thread_map_find(&table->locked, monitor)
               ?: hotspot_thread_map_find(&table->locked, object);
}
