#include "runtime/hotspot/threads.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/timed_task.h"
#include "runtime/hotspot/objects.h"

/* A search that races with a change of the VM's list can miss threads. A full one makes up for that. */
#define FULL_SEARCH_PERIOD_NS (2 * NS_PER_S)

enum { MOST_THREADS = 1 << 16 };

static const char thread_class[] = "java/lang/Thread";

pid_t hotspot_thread_id(const struct hotspot_vm *vm, uint64_t thread)
{
    return (pid_t)hotspot_get(vm, hotspot_get(vm, thread, VM_THREAD_OS_THREAD), VM_OS_THREAD_ID);
}

/* Old versions link the threads, newest first. New ones have an array, newest last, which each change
 * replaces. */
void hotspot_visit_threads(const struct hotspot_vm *vm,
                           bool (*visit)(void *context, uint64_t thread, pid_t tid), void *context)
{
    bool is_linked = vm->has[VM_FIRST_THREAD];
    uint64_t list = hotspot_get(vm, 0, VM_THREAD_LIST), items = hotspot_get(vm, list, VM_THREAD_LIST_ITEMS);
    size_t count = is_linked ? MOST_THREADS : MIN(hotspot_get(vm, list, VM_THREAD_LIST_LENGTH), MOST_THREADS);
    uint64_t link = hotspot_address(vm, 0, VM_FIRST_THREAD);
    while (count-- > 0) {
        uint64_t thread = hotspot_word(vm->memory, is_linked ? link : items + count * sizeof thread);
        pid_t tid = hotspot_thread_id(vm, thread);
        if (!thread || (tid > 0 && !visit(context, thread, tid)))
            return;
        link = hotspot_address(vm, thread, VM_THREAD_NEXT);
    }
}

uint64_t hotspot_thread_object(const struct hotspot_vm *vm, uint64_t thread)
{
    uint64_t object = hotspot_root(vm, thread, VM_THREAD_OBJECT);
    uint64_t back = hotspot_field_address(vm, object, thread_class, "eetop");
    return back && hotspot_word(vm->memory, back) == thread ? object : 0;
}

static bool has_no_collection_since(const struct hotspot_vm *vm, uint32_t collections)
{
    hotspot_memory_refresh(vm->memory);
    return !hotspot_references_may_be_stale(vm) && hotspot_collections(vm) == collections;
}

/* The VM gives the kernel the start of each name, but not for the thread that the launcher has made. */
static bool is_expected_name(const char *name, const char *kernel_name)
{
    return (*kernel_name && text_starts_with(name, kernel_name)) || strcmp(name, "main") == 0;
}

char *hotspot_thread_name(const struct hotspot_vm *vm, uint64_t thread, const char *kernel_name, size_t most)
{
    bool may_be_stale = hotspot_references_may_be_stale(vm);
    uint32_t collections = hotspot_collections(vm);
    uint64_t field = hotspot_field_address(vm, hotspot_thread_object(vm, thread), thread_class, "name");
    SCOPED(free_memory) char *name = field ? hotspot_string(vm, hotspot_reference(vm, field), most) : NULL;
    bool is_true = name && (is_expected_name(name, kernel_name) ||
                            (!may_be_stale && has_no_collection_since(vm, collections)));
    return is_true ? TAKE(name) : NULL;
}

struct thread_search {
    struct hotspot_thread_index *index;
    bool is_full; /* otherwise it ends at the first thread that is known */
};

static bool note_thread(void *context, uint64_t thread, pid_t tid)
{
    const struct thread_search *search = context;
    struct hotspot_thread_index *index = search->index;
    bool is_new;
    uint32_t id = intern(&index->tids, &tid, sizeof tid, &is_new);
    if (is_new)
        *APPEND(index->threads, index->count) = 0;
    bool was_known = index->threads[id] == thread;
    index->threads[id] = thread;
    return search->is_full || !was_known;
}

/* The collector's threads are looked for again and again, and never found. So most searches read only the
 * threads that have begun since the last. */
static void update_index(struct hotspot_thread_index *index, const struct hotspot_vm *vm)
{
    if (index->count >= 2 * MOST_THREADS)
        hotspot_thread_index_clear(index);
    uint64_t now_ns = monotonic_ns(), failures = timed_task_failures();
    struct thread_search search = {index, now_ns >= index->full_search_due_ns};
    hotspot_visit_threads(vm, note_thread, &search);
    if (timed_task_failures() != failures)
        return hotspot_thread_index_clear(index);
    index->searched_ns = now_ns;
    if (search.is_full)
        index->full_search_due_ns = now_ns + FULL_SEARCH_PERIOD_NS;
}

static uint64_t look_up(const struct hotspot_thread_index *index, const struct hotspot_vm *vm, pid_t tid)
{
    uint32_t id = intern_find(&index->tids, &tid, sizeof tid);
    return id != NO_ID && hotspot_thread_id(vm, index->threads[id]) == tid ? index->threads[id] : 0;
}

uint64_t hotspot_thread_find(struct hotspot_thread_index *index, const struct hotspot_vm *vm, pid_t tid,
                             uint64_t since_ns)
{
    if (index->searched_ns <= since_ns && !look_up(index, vm, tid))
        update_index(index, vm);
    return look_up(index, vm, tid);
}

void hotspot_thread_index_clear(struct hotspot_thread_index *index)
{
    intern_clear(&index->tids);
    free(index->threads);
    *index = (struct hotspot_thread_index){0};
}
