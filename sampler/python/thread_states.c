#include "sampler/python/thread_states.h"

#include "base/clock.h"
#include "base/memory.h"
#include "sampler/thread_identity.h"
#include "unwind/unwind.h"

/* A search of all modules may take a hundredth of the time. */
enum { PAUSE_PER_SEARCH_TIME = 100 };

struct python_target python_target_of(const struct sampled_thread *thread,
                                      const struct python_instance *instance)
{
    return (struct python_target){thread->files.pid, thread->files.tid, instance->id, instance->runtime,
                                  instance->core};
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
    struct target *target = address_space_process(thread->process->space)->target;
    return target->thread_status(target, thread->files.pid, thread->files.tid, &status)
               ? status.tids[status.namespace_depth]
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
    instance->listed_ns = monotonic_ns();
    if (!python_task_run(&job.target, list_states, discard_states, &job, sizeof job))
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
    char name[THREAD_NAME_SIZE + 1]; /* one more, to see whether a character is cut */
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
    snprintf(job->name, sizeof job->name, "%s", name ?: "");
}

bool python_update_name(struct sampled_thread *thread, struct python_instance *instance)
{
    struct python_hints *hints = &thread->hints.python;
    uint64_t now_ns = monotonic_ns();
    struct name_job job = {python_target_of(thread, instance), instance->registry, hints->pthread,
                           .may_search = now_ns >= instance->registry_due_ns};
    if ((!job.registry && !job.may_search) || !runtime_name_is_due(&thread->runtime_name))
        return false;
    if (!python_task_run(&job.target, read_name, NULL, &job, sizeof job))
        return false;
    instance->registry = job.registry;
    if (job.search_ns)
        instance->registry_due_ns = now_ns + PAUSE_PER_SEARCH_TIME * job.search_ns;
    return runtime_name_set(&thread->runtime_name, job.name);
}
