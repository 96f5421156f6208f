#include "sampler/python/heap_reader.h"

#include "base/memory.h"
#include "base/timed_task.h"
#include "sampler/python/span_cache.h"
#include "target/live/memory.h"
#include "target/live/residency.h"
#include "unwind/unwind.h"

#include <pthread.h>

/* Asking about a page costs more than reading it. What a live object points to has been touched, so this only
 * guards against garbage, and may be this old. */
#define RESIDENT_FOR_NS NS_PER_S

/* The pages of an older plan are too likely to have been given back. */
#define PLAN_LASTS_NS (50 * NS_PER_MS)

/* Each takes about ten reads. */
enum { MOST_NEW_CODES_PER_STOP = 128 };
enum { KNOWN_PAGE_BITS = 12, PLAN_COUNT = 16 };

struct known_page {
    uint64_t instance, page, until_ns;
};

/* From one sample to the next, most of a thread's frames and code stay where they are. Reading those pages
 * together saves following pointers one system call at a time. */
struct thread_plan {
    uint64_t instance, until_ns;
    pid_t tid;
    struct read_plan reads;
};

/* Each thread that runs timed tasks has its own, so no lock is needed, and an abandoned task shares nothing.
 */
struct heap_cache {
    struct code_cache *codes;
    struct known_page pages[1 << KNOWN_PAGE_BITS];
    struct span_cache *spans; /* what the present reader has read */
    struct thread_plan plans[PLAN_COUNT];
};

static pthread_key_t cache_key;

static void destroy_cache(void *cache)
{
    code_cache_destroy(((struct heap_cache *)cache)->codes);
    span_cache_destroy(((struct heap_cache *)cache)->spans);
    free(cache);
}

static void create_key(void)
{
    pthread_key_create(&cache_key, destroy_cache);
}

static struct heap_cache *own_cache(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    struct heap_cache *cache = pthread_getspecific(cache_key);
    if (!cache) {
        cache = NEW(struct heap_cache);
        cache->codes = code_cache_create();
        cache->spans = span_cache_create();
        pthread_setspecific(cache_key, cache);
    }
    return cache;
}

/* A missing page may only mean that our descriptors date from before an exec. */
static bool ask_about_page(struct heap_reader *heap, uint64_t address)
{
    bool resident;
    pages_resident(heap->target->pid, heap->target->tid, address, 1, &resident);
    if (resident || heap->has_reopened)
        return resident;
    heap->has_reopened = true;
    mm_files_close(heap->target->pid);
    pages_resident(heap->target->pid, heap->target->tid, address, 1, &resident);
    return resident;
}

static bool is_resident(struct heap_reader *heap, const struct memory_piece *piece)
{
    const struct python_target *target = heap->target;
    struct known_page *pages = heap->cache->pages;
    uint64_t page_size = (uint64_t)getpagesize(), last = (piece->address + piece->size - 1) / page_size;
    if (python_is_in_file(&target->runtime, piece->address, piece->size))
        return true;
    for (uint64_t page = piece->address / page_size; page <= last; page++) {
        struct known_page *known = &pages[(page + target->instance * 257) % (1 << KNOWN_PAGE_BITS)];
        if (known->page == page && known->instance == target->instance && heap->now_ns < known->until_ns)
            continue;
        if (!ask_about_page(heap, page * page_size) || timed_task_is_abandoned())
            return false;
        *known = (struct known_page){target->instance, page, heap->now_ns + RESIDENT_FOR_NS};
    }
    return piece->address / page_size <= last;
}

static bool read_from_snapshot(const struct snapshot *snapshot, const struct memory_piece *piece)
{
    const struct memory_copy *copy =
        snapshot ? snapshot_find(snapshot, piece->address, piece->size, 0) : NULL;
    if (copy)
        memcpy(piece->buffer, copy->bytes + (piece->address - copy->address), piece->size);
    return copy;
}

static void read_from_target(void *context, struct memory_piece *pieces, size_t count)
{
    struct heap_reader *heap = context;
    const struct python_reader *reader = &heap->reader;
    struct target *core = heap->target->core;
    if (core)
        return core->read_pieces(core, reader->pid, reader->tid, pieces, count);
    struct memory_piece *wanted[MOST_PIECES];
    for (size_t next = 0; next < count;) {
        size_t wanted_count = 0;
        for (; next < count && wanted_count < MOST_PIECES; next++)
            if (!timed_task_is_abandoned() && is_resident(heap, &pieces[next]))
                wanted[wanted_count++] = &pieces[next];
        /* This can wait for a page that only this thread needs. */
        timed_task_set_tid(reader->tid);
        memory_read_pieces(reader->tid, wanted, wanted_count);
        timed_task_set_tid(0);
    }
}

/* What lies on the native stack is asked for one piece at a time. */
static void read_pieces(const struct python_reader *reader, struct memory_piece *pieces, size_t count)
{
    struct heap_reader *heap = (struct heap_reader *)reader;
    if (count == 1 && read_from_snapshot(heap->snapshot, pieces))
        pieces->is_read = true;
    else
        span_cache_read(heap->cache->spans, pieces, count, read_from_target, heap);
}

bool python_task_run(const struct python_target *target, void (*run)(void *data), void (*discard)(void *data),
                     void *data, size_t size)
{
    if (!target->core)
        return timed_task_run(
            &(struct timed_task){run, discard, target->pid, target->tid, WALK_READ_TIMEOUT_NS}, data, size);
    run(data);
    return true;
}

struct heap_reader heap_reader_for(const struct python_target *target, const struct snapshot *snapshot)
{
    struct heap_cache *cache = own_cache();
    span_cache_clear(cache->spans);
    return (struct heap_reader){.reader = {&target->runtime, read_pieces, NULL, target->pid, target->tid},
                                .target = target,
                                .snapshot = snapshot,
                                .cache = cache,
                                .now_ns = monotonic_ns()};
}

/* That thread's, or an empty one in place of the oldest. */
static struct thread_plan *plan_for(const struct heap_reader *heap)
{
    const struct python_target *target = heap->target;
    struct thread_plan *plans = heap->cache->plans, *oldest = plans;
    for (struct thread_plan *plan = plans; plan < plans + PLAN_COUNT; plan++) {
        if (plan->tid == target->tid && plan->instance == target->instance && heap->now_ns < plan->until_ns)
            return plan;
        oldest = plan->until_ns < oldest->until_ns ? plan : oldest;
    }
    oldest->instance = target->instance;
    oldest->tid = target->tid;
    oldest->reads.count = 0;
    return oldest;
}

struct python_capture python_capture_prepare(pid_t pid, pid_t tid, const struct python_process *process,
                                             const struct python_hints *hints,
                                             const struct snapshot *snapshot)
{
    const struct python_instance *instance = process->instance;
    uint64_t pthread = snapshot->registers.pthread ?: hints->pthread;
    if (!instance || hints->native_walks >= ENOUGH_NATIVE_WALKS || (!pthread && instance->has_own_pids))
        return (struct python_capture){0};
    struct python_capture capture = {{pid, tid, instance->id, instance->runtime, instance->core},
                                     {instance->id, pthread, tid, .most_frames = MAX_STACK_DEPTH,
                                      .most_new_codes = MOST_NEW_CODES_PER_STOP}};
    for (size_t i = 0; i < MOST_THREAD_STATES; i++)
        capture.request.states[i] = hints->states[i];
    const struct memory_copy *stack = snapshot_find(snapshot, snapshot->registers.sp, 1, 0);
    capture.request.stack_low = snapshot->registers.sp;
    capture.request.stack_high = stack ? stack->address + stack->size : 0;
    return capture;
}

struct python_stack *python_capture_run(const struct python_capture *capture, const struct snapshot *snapshot)
{
    if (!capture->target.instance || (!capture->target.core && timed_task_is_abandoned()))
        return NULL;
    struct heap_reader heap = heap_reader_for(&capture->target, snapshot);
    struct python_stack_request request = capture->request;
    const struct memory_copy *stack = snapshot ? snapshot_find(snapshot, request.stack_low, 1, 0) : NULL;
    request.stack_high = stack ? stack->address + stack->size : request.stack_high;
    struct thread_plan *plan = plan_for(&heap);
    span_cache_prefetch(heap.cache->spans, &plan->reads, read_from_target, &heap);
    struct python_stack *frames = python_stack_read(&heap.reader, heap.cache->codes, &request);
    span_cache_make_plan(heap.cache->spans, &plan->reads);
    plan->until_ns = heap.now_ns + PLAN_LASTS_NS;
    return frames;
}
