#include "runtime/hotspot/threads.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "runtime/hotspot/objects.h"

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
    pid_t tid;
    uint64_t found;
};

static bool note_thread(void *context, uint64_t thread, pid_t tid)
{
    struct thread_search *search = context;
    struct hotspot_thread_index *index = search->index;
    uint32_t id = intern(&index->tids, &tid, sizeof tid, NULL);
    *(id < index->count ? &index->threads[id] : APPEND(index->threads, index->count)) = thread;
    search->found = tid == search->tid ? thread : 0;
    return !search->found;
}

uint64_t hotspot_thread_find(struct hotspot_thread_index *index, const struct hotspot_vm *vm, pid_t tid,
                             uint64_t since_ns)
{
    uint32_t id = intern_find(&index->tids, &tid, sizeof tid);
    if (id != NO_ID && hotspot_thread_id(vm, index->threads[id]) == tid)
        return index->threads[id];
    if (index->complete_ns > since_ns)
        return 0;
    if (index->count >= MOST_THREADS)
        hotspot_thread_index_clear(index);
    struct thread_search search = {index, tid, 0};
    uint64_t start_ns = monotonic_ns();
    hotspot_visit_threads(vm, note_thread, &search);
    index->complete_ns = search.found ? index->complete_ns : start_ns;
    return search.found;
}

void hotspot_thread_index_clear(struct hotspot_thread_index *index)
{
    intern_clear(&index->tids);
    free(index->threads);
    *index = (struct hotspot_thread_index){0};
}
