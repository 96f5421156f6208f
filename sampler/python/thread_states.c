#include "sampler/python/thread_states.h"

#include "base/memory.h"
#include "base/timed_task.h"
#include "target/live/memory.h"
#include "target/live/proc.h"

/* A new thread gets its name, or is renamed, soon or not at all. So the pause doubles, from the first to the
 * last. */
#define FIRST_NAME_PAUSE_NS (5 * NS_PER_MS)
#define LAST_NAME_PAUSE_NS (500 * NS_PER_MS)
/* A search of all modules may take a hundredth of the time. */
enum { PAUSE_PER_SEARCH_TIME = 100 };

struct python_target python_target_of(const struct sampled_thread *thread,
                                      const struct python_instance *instance)
{
    return (struct python_target){thread->files.pid, thread->files.tid, instance->id, instance->runtime};
}

struct list_job {
    struct python_target target;
    struct python_thread *threads;
    size_t count;
};

static void list_states(void *data)
{
    struct list_job *job = data;
    struct heap_reader heap = heap_reader_for(&job->target, NULL);
    job->threads = python_threads_list(&heap.reader, &job->count);
}

static void discard_states(void *data)
{
    free(((struct list_job *)data)->threads);
}

static pid_t inner_tid_of(const struct sampled_thread *thread, const struct python_instance *instance)
{
    struct thread_status status;
    if (!instance->has_own_pids)
        return thread->files.tid;
    return proc_status(thread->files.pid, thread->files.tid, &status) ? status.tids[status.namespace_depth]
                                                                      : -1;
}

/* Whether that has changed the hints. */
static bool take_states(struct python_hints *hints, const struct python_instance *instance, pid_t inner_tid)
{
    uint64_t states[MOST_THREAD_STATES] = {0}, pthread = hints->pthread;
    size_t count = 0;
    for (size_t i = 0; i < instance->thread_count && count < MOST_THREAD_STATES; i++) {
        const struct python_thread *state = &instance->threads[i];
        if (state->inner_tid ? state->inner_tid == inner_tid : state->pthread == pthread) {
            states[count++] = state->address;
            pthread = state->pthread;
        }
    }
    bool has_changed = atomic_exchange(&hints->pthread, pthread) != pthread;
    for (size_t i = 0; count > 0 && i < MOST_THREAD_STATES; i++)
        has_changed |= atomic_exchange(&hints->states[i], states[i]) != states[i];
    return has_changed;
}

void python_find_states(struct sampled_thread *thread, struct python_instance *instance, uint64_t since_ns)
{
    pid_t inner_tid = inner_tid_of(thread, instance);
    if (take_states(&thread->hints.python, instance, inner_tid) || instance->listed_ns > since_ns)
        return;
    struct list_job job = {.target = python_target_of(thread, instance)};
    struct timed_task task = {list_states, discard_states, job.target.pid, job.target.tid,
                              WALK_READ_TIMEOUT_NS};
    instance->listed_ns = monotonic_ns();
    if (!timed_task_run(&task, &job, sizeof job))
        return;
    free(instance->threads);
    instance->threads = job.threads;
    instance->thread_count = job.count;
    take_states(&thread->hints.python, instance, inner_tid);
}

struct name_job {
    struct python_target target;
    uint64_t registry, pthread;
    bool may_search;
    uint64_t search_ns;
    char name[THREAD_NAME_SIZE];
};

static void read_name(void *data)
{
    struct name_job *job = data;
    struct heap_reader heap = heap_reader_for(&job->target, NULL);
    if (job->may_search && !python_is(&heap.reader, job->registry, PYTHON_DICT)) {
        uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        job->registry = python_thread_registry(&heap.reader);
        job->search_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    }
    SCOPED(free_memory) char *name = python_thread_name(&heap.reader, job->registry, job->pthread);
    size_t length = name ? strnlen(name, sizeof job->name - 1) : 0;
    /* Not in the middle of a character. */
    while (length > 0 && (name[length] & 0xc0) == 0x80)
        length--;
    memcpy(job->name, name ?: "", length);
}

bool python_update_name(struct sampled_thread *thread, struct python_instance *instance)
{
    struct python_hints *hints = &thread->hints.python;
    uint64_t now_ns = monotonic_ns();
    struct name_job job = {python_target_of(thread, instance), instance->registry, hints->pthread,
                           .may_search = now_ns >= instance->registry_due_ns};
    if (now_ns < hints->name_due_ns || (!job.registry && !job.may_search))
        return false;
    hints->name_pause_ns = MIN(MAX(2 * hints->name_pause_ns, FIRST_NAME_PAUSE_NS), LAST_NAME_PAUSE_NS);
    hints->name_due_ns = now_ns + hints->name_pause_ns;
    struct timed_task task = {read_name, NULL, job.target.pid, job.target.tid, WALK_READ_TIMEOUT_NS};
    if (!timed_task_run(&task, &job, sizeof job))
        return false;
    instance->registry = job.registry;
    if (job.search_ns)
        instance->registry_due_ns = now_ns + PAUSE_PER_SEARCH_TIME * job.search_ns;
    /* A thread that is about to end has left the registry, and keeps its name. */
    if (!*job.name || strcmp(job.name, hints->name) == 0)
        return false;
    memcpy(hints->name, job.name, sizeof hints->name);
    return true;
}
