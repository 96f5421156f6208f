#include "diagnose/context.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/kernel_stack.h"
#include "diagnose/pid_namespace.h"
#include "target/live/memory.h"

#include <stdarg.h>
#include <string.h>

enum { MOST_OUTSIDE_THREADS = 4096, NAMED_PROCESSES = 3 };

#define SEARCH_NS (700 * NS_PER_MS)

const char *context_format(struct dump_context *context, const char *format, ...)
{
    SCOPED(free_memory) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);
    SCOPED(free_memory) char *printable = text_printable(text);
    return intern_text(&context->diagnosis->texts, printable);
}

const void *context_keep(struct dump_context *context, const void *bytes, size_t size)
{
    struct intern_table *texts = &context->diagnosis->texts;
    return intern_key(texts, intern(texts, size ? bytes : "", size, NULL));
}

const void *cache_find(const struct dump_context *context, struct cache_key key)
{
    uint32_t id = intern_find(&context->cache.keys, &key, sizeof key);
    return id == NO_ID ? NULL : context->cache.values[id];
}

const void *cache_store(struct dump_context *context, struct cache_key key, const void *answer, size_t size)
{
    struct answer_cache *cache = &context->cache;
    bool added;
    uint32_t id = intern(&cache->keys, &key, sizeof key, &added);
    if (added)
        (void)APPEND(cache->values, cache->count);
    return cache->values[id] = context_keep(context, answer, size);
}

void cache_clear(struct dump_context *context)
{
    intern_clear(&context->cache.keys);
    free(context->cache.values);
    context->cache = (struct answer_cache){0};
    context->deadline_ns = monotonic_ns() + SEARCH_NS;
}

struct dump_process *dump_process_get(struct dump_context *context, pid_t pid)
{
    bool added;
    uint32_t id = intern(&context->process_ids, &pid, sizeof pid, &added);
    if (!added)
        return context->processes[id];
    SCOPED(free_memory) char *status = proc_read("%d/status", pid);
    const char *name = proc_field(status, "Name") ?: "";
    struct dump_process process = {
        .pid = pid,
        .name = context_format(context, "%.*s", (int)strcspn(name, "\n"), name),
        .depth = namespace_depth(status),
        .frozen = is_frozen(pid, status),
        .caught_signals = proc_number(status, "SigCgt", 16),
    };
    return *APPEND(context->processes, context->process_count) = duplicate(&process, sizeof process);
}

uint32_t dump_thread_index(const struct dump_context *context, pid_t tid)
{
    return intern_find(&context->thread_ids, &tid, sizeof tid);
}

/* `sampled` may be made up, and is not kept. */
static struct dump_thread *add_thread(struct dump_context *context, pid_t pid,
                                      const struct session_thread *sampled)
{
    struct diagnosis *diagnosis = context->diagnosis;
    struct dump_process *process = dump_process_get(context, pid);
    struct dump_thread thread = {
        .pid = pid,
        .tid = sampled->tid,
        .name = context_format(context, "%s", sampled->name),
        .process_name = process->name,
        .frames = sampled->frames,
        .depth = sampled->depth,
        .truncated = sampled->depth == 0 || sampled->last.truncated,
        .times = sampled->last.times,
        .activity = process->frozen ? ACTIVITY_STOPPED : sampled->last.activity,
        .state = process->frozen ? STATE_STOPPED : state_of(diagnosis->session, sampled),
        .call = sampled->last.call,
        .class = wait_classify(diagnosis->session, sampled),
        .wait = {.fd = -1},
        .role = ROLE_NONE,
    };
    uint32_t index = intern(&context->thread_ids, &thread.tid, sizeof thread.tid, NULL);
    *APPEND(process->threads, process->thread_count) = index;
    return *APPEND(diagnosis->threads, diagnosis->thread_count) = duplicate(&thread, sizeof thread);
}

/* A look of our own, without a stack. False for a thread that has exited. */
static bool look_through_proc(pid_t pid, pid_t tid, struct session_thread *sampled)
{
    struct thread_stat stat;
    if (!proc_stat(pid, tid, &stat) || strchr("ZX", stat.state))
        return false;
    *sampled = (struct session_thread){.tid = tid,
                                       .last = {.call.number = NO_SYSCALL, .activity = ACTIVITY_UNKNOWN}};
    memcpy(sampled->name, stat.name, sizeof sampled->name);
    struct blocked_at blocked;
    if (stat.state == 'R') {
        sampled->last.activity = ACTIVITY_RUNNING;
    } else if (proc_blocked(pid, tid, &blocked)) {
        sampled->last.call = blocked.call;
        sampled->last.activity = stat.state == 'D' ? ACTIVITY_DISK : ACTIVITY_BLOCKED;
    }
    if (strchr("Tt", stat.state))
        sampled->last.activity = ACTIVITY_STOPPED;
    return true;
}

bool dump_add_threads_of(struct dump_context *context, pid_t pid)
{
    struct dump_process *process = dump_process_get(context, pid);
    const struct diagnosis *diagnosis = context->diagnosis;
    size_t most = diagnosis->session->thread_count + MOST_OUTSIDE_THREADS, count;
    if (process->listed || diagnosis->thread_count >= most)
        return process->listed;
    SCOPED(free_memory) int *tids = proc_list(&count, "%d/task", pid);
    struct session_thread thread;
    for (size_t i = 0; i < count && diagnosis->thread_count < most; i++)
        if (dump_thread_index(context, tids[i]) == NO_ID && look_through_proc(pid, tids[i], &thread))
            add_thread(context, pid, &thread);
    return process->listed = diagnosis->thread_count < most;
}

/* The sampler misses a thread whose stack it cannot read, as while the target's mmap lock is stuck. */
static void add_session_thread(struct dump_context *context, const struct session_thread *sampled,
                               const struct observation *located)
{
    pid_t pid = context->diagnosis->session->processes[sampled->process].pid;
    struct session_thread thread = *sampled;
    if (located)
        thread.last = *located;
    if (!located && !look_through_proc(pid, sampled->tid, &thread))
        return;
    struct dump_thread *added = add_thread(context, pid, &thread);
    added->is_target = true;
    added->sampled = sampled;
}

void context_begin(struct dump_context *context, const struct session *session,
                   const struct dump_progress *progress)
{
    *context =
        (struct dump_context){.diagnosis = NEW(struct diagnosis), .deadline_ns = monotonic_ns() + SEARCH_NS};
    context->diagnosis->session = session;
    for (uint32_t id = 0; id < session->thread_count; id++) {
        const struct session_thread *sampled = &session->threads[id];
        if (!sampled->ended && dump_thread_index(context, sampled->tid) == NO_ID)
            add_session_thread(context, sampled, dump_progress_observation(progress, session, sampled));
    }
}

void dump_add_target(struct dump_context *context, pid_t id)
{
    SCOPED(free_memory) char *status = proc_read("%d/status", id);
    const struct dump_process *process = dump_process_get(context, (pid_t)proc_number(status, "Tgid", 10));
    dump_add_threads_of(context, process->pid);
    for (size_t i = 0; i < process->thread_count; i++)
        context->diagnosis->threads[process->threads[i]]->is_target = true;
}

void context_end(struct dump_context *context)
{
    worker_process_end(&context->worker);
    cache_clear(context);
    for (size_t i = 0; i < context->process_count; i++) {
        free(context->processes[i]->threads);
        free(context->processes[i]);
    }
    free(context->processes);
    intern_clear(&context->process_ids);
    intern_clear(&context->thread_ids);
}

bool inquiry_run_timed(struct dump_context *context, pid_t subject, void (*run)(void *data), void *data,
                       size_t size)
{
    struct timed_task task = {.run = run, .pid = subject, .timeout_ns = 250 * NS_PER_MS};
    return timed_task_run_in(&context->worker, &task, data, size);
}

struct memory_request {
    pid_t pid, tid;
    uint64_t address;
    size_t size;
    unsigned char bytes[TIMED_TASK_DATA_SIZE - 32];
};

static void read_memory(void *data)
{
    struct memory_request *request = data;
    request->size =
        memory_read_resident(request->pid, request->tid, request->address, request->bytes, request->size);
}

bool context_read_memory(struct dump_context *context, const struct dump_thread *thread, uint64_t address,
                         void *buffer, size_t size)
{
    struct memory_request request = {thread->pid, thread->tid, address, size, {0}};
    if (size > sizeof request.bytes ||
        !inquiry_run_timed(context, thread->pid, read_memory, &request,
                           offsetof(struct memory_request, bytes) + size) ||
        request.size != size)
        return false;
    memcpy(buffer, request.bytes, size);
    return true;
}

const char *describe_processes(struct dump_context *context, const pid_t *pids, size_t count)
{
    const char *text = "";
    for (size_t i = 0; i < MIN(count, NAMED_PROCESSES); i++)
        text = context_format(context, "%s%s%d (%s)", text, i ? ", " : "", pids[i],
                              dump_process_get(context, pids[i])->name);
    return count > NAMED_PROCESSES ? context_format(context, "%s and %zu more", text, count - NAMED_PROCESSES)
                                   : text;
}
