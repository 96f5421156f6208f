#include "diagnose/inquiry.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/identity.h"
#include "diagnose/kernel_stack.h"
#include "target/live/memory.h"

#include <stdarg.h>
#include <string.h>

enum { MOST_OUTSIDE_THREADS = 4096, NAMED_PROCESSES = 3 };

#define SEARCH_NS (700 * NS_PER_MS)

const char *inquiry_text(struct inquiry *inquiry, const char *format, ...)
{
    SCOPED(free_memory) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    va_end(arguments);
    SCOPED(free_memory) char *printable = text_printable(text);
    return intern_text(&inquiry->diagnosis->texts, printable);
}

const void *inquiry_keep(struct inquiry *inquiry, const void *bytes, size_t size)
{
    struct intern_table *texts = &inquiry->diagnosis->texts;
    return intern_key(texts, intern(texts, size ? bytes : "", size, NULL));
}

const void *inquiry_recall(const struct inquiry *inquiry, struct question question)
{
    uint32_t id = intern_find(&inquiry->memo.keys, &question, sizeof question);
    return id == NO_ID ? NULL : inquiry->memo.values[id];
}

const void *inquiry_remember(struct inquiry *inquiry, struct question question, const void *answer,
                             size_t size)
{
    struct memo *memo = &inquiry->memo;
    bool added;
    uint32_t id = intern(&memo->keys, &question, sizeof question, &added);
    if (added)
        (void)APPEND(memo->values, memo->count);
    return memo->values[id] = inquiry_keep(inquiry, answer, size);
}

void inquiry_forget(struct inquiry *inquiry)
{
    intern_clear(&inquiry->memo.keys);
    free(inquiry->memo.values);
    inquiry->memo = (struct memo){0};
    inquiry->deadline_ns = monotonic_ns() + SEARCH_NS;
}

struct known_process *inquiry_process(struct inquiry *inquiry, pid_t pid)
{
    bool added;
    uint32_t id = intern(&inquiry->process_ids, &pid, sizeof pid, &added);
    if (!added)
        return inquiry->processes[id];
    SCOPED(free_memory) char *status = proc_read("%d/status", pid);
    const char *name = proc_field(status, "Name") ?: "";
    struct known_process process = {
        .pid = pid,
        .name = inquiry_text(inquiry, "%.*s", (int)strcspn(name, "\n"), name),
        .depth = namespace_depth(status),
        .frozen = is_frozen(pid, status),
        .caught_signals = proc_number(status, "SigCgt", 16),
    };
    return *APPEND(inquiry->processes, inquiry->process_count) = duplicate(&process, sizeof process);
}

uint32_t inquiry_find_thread(const struct inquiry *inquiry, pid_t tid)
{
    return intern_find(&inquiry->thread_ids, &tid, sizeof tid);
}

/* `seen` may be made up, and is not kept. */
static struct examined_thread *add_thread(struct inquiry *inquiry, pid_t pid,
                                          const struct session_thread *seen)
{
    struct diagnosis *diagnosis = inquiry->diagnosis;
    struct known_process *process = inquiry_process(inquiry, pid);
    struct examined_thread thread = {
        .pid = pid,
        .tid = seen->tid,
        .name = inquiry_text(inquiry, "%s", seen->name),
        .process_name = process->name,
        .frames = seen->frames,
        .depth = seen->depth,
        .truncated = seen->depth == 0 || seen->last.truncated,
        .times = seen->last.times,
        .activity = process->frozen ? ACTIVITY_STOPPED : seen->last.activity,
        .state = process->frozen ? STATE_STOPPED : state_of(diagnosis->session, seen),
        .call = seen->last.call,
        .class = wait_classify(diagnosis->session, seen),
        .wait = {.fd = -1},
        .role = ROLE_NONE,
    };
    uint32_t index = intern(&inquiry->thread_ids, &thread.tid, sizeof thread.tid, NULL);
    *APPEND(process->threads, process->thread_count) = index;
    return *APPEND(diagnosis->threads, diagnosis->thread_count) = duplicate(&thread, sizeof thread);
}

/* A look of our own, without a stack. False for a thread that has exited. */
static bool look_through_proc(pid_t pid, pid_t tid, struct session_thread *seen)
{
    struct thread_stat stat;
    if (!proc_stat(pid, tid, &stat) || strchr("ZX", stat.state))
        return false;
    *seen = (struct session_thread){.tid = tid,
                                    .last = {.call.number = NO_SYSCALL, .activity = ACTIVITY_UNKNOWN}};
    memcpy(seen->name, stat.name, sizeof seen->name);
    struct blocked_at blocked;
    if (stat.state == 'R') {
        seen->last.activity = ACTIVITY_RUNNING;
    } else if (proc_blocked(pid, tid, &blocked)) {
        seen->last.call = blocked.call;
        seen->last.activity = stat.state == 'D' ? ACTIVITY_DISK : ACTIVITY_BLOCKED;
    }
    if (strchr("Tt", stat.state))
        seen->last.activity = ACTIVITY_STOPPED;
    return true;
}

bool inquiry_list_threads(struct inquiry *inquiry, pid_t pid)
{
    struct known_process *process = inquiry_process(inquiry, pid);
    const struct diagnosis *diagnosis = inquiry->diagnosis;
    size_t most = diagnosis->session->thread_count + MOST_OUTSIDE_THREADS, count;
    if (process->listed || diagnosis->thread_count >= most)
        return process->listed;
    SCOPED(free_memory) int *tids = proc_list(&count, "%d/task", pid);
    struct session_thread thread;
    for (size_t i = 0; i < count && diagnosis->thread_count < most; i++)
        if (inquiry_find_thread(inquiry, tids[i]) == NO_ID && look_through_proc(pid, tids[i], &thread))
            add_thread(inquiry, pid, &thread);
    return process->listed = diagnosis->thread_count < most;
}

/* The sampler misses a thread whose stack it cannot read, as while the target's mmap lock is stuck. */
static void add_seen_thread(struct inquiry *inquiry, const struct session_thread *seen,
                            const struct observation *located)
{
    pid_t pid = inquiry->diagnosis->session->processes[seen->process].pid;
    struct session_thread thread = *seen;
    if (located)
        thread.last = *located;
    if (!located && !look_through_proc(pid, seen->tid, &thread))
        return;
    struct examined_thread *added = add_thread(inquiry, pid, &thread);
    added->is_target = true;
    added->seen = seen;
}

void inquiry_begin(struct inquiry *inquiry, const struct session *session, const struct lookout *lookout)
{
    *inquiry =
        (struct inquiry){.diagnosis = NEW(struct diagnosis), .deadline_ns = monotonic_ns() + SEARCH_NS};
    inquiry->diagnosis->session = session;
    for (uint32_t id = 0; id < session->thread_count; id++) {
        const struct session_thread *seen = &session->threads[id];
        if (!seen->ended && inquiry_find_thread(inquiry, seen->tid) == NO_ID)
            add_seen_thread(inquiry, seen, lookout_located(lookout, session, seen));
    }
}

void inquiry_add_target(struct inquiry *inquiry, pid_t id)
{
    SCOPED(free_memory) char *status = proc_read("%d/status", id);
    const struct known_process *process = inquiry_process(inquiry, (pid_t)proc_number(status, "Tgid", 10));
    inquiry_list_threads(inquiry, process->pid);
    for (size_t i = 0; i < process->thread_count; i++)
        inquiry->diagnosis->threads[process->threads[i]]->is_target = true;
}

void inquiry_end(struct inquiry *inquiry)
{
    worker_process_end(&inquiry->worker);
    inquiry_forget(inquiry);
    for (size_t i = 0; i < inquiry->process_count; i++) {
        free(inquiry->processes[i]->threads);
        free(inquiry->processes[i]);
    }
    free(inquiry->processes);
    intern_clear(&inquiry->process_ids);
    intern_clear(&inquiry->thread_ids);
}

bool inquiry_run_timed(struct inquiry *inquiry, pid_t subject, void (*run)(void *data), void *data,
                       size_t size)
{
    struct timed_task task = {.run = run, .pid = subject, .timeout_ns = 250 * NS_PER_MS};
    return timed_task_run_in(&inquiry->worker, &task, data, size);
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

bool inquiry_read(struct inquiry *inquiry, const struct examined_thread *thread, uint64_t address,
                  void *buffer, size_t size)
{
    struct memory_request request = {thread->pid, thread->tid, address, size, {0}};
    if (size > sizeof request.bytes ||
        !inquiry_run_timed(inquiry, thread->pid, read_memory, &request,
                           offsetof(struct memory_request, bytes) + size) ||
        request.size != size)
        return false;
    memcpy(buffer, request.bytes, size);
    return true;
}

const char *inquiry_name_processes(struct inquiry *inquiry, const pid_t *pids, size_t count)
{
    const char *text = "";
    for (size_t i = 0; i < MIN(count, NAMED_PROCESSES); i++)
        text = inquiry_text(inquiry, "%s%s%d (%s)", text, i ? ", " : "", pids[i],
                            inquiry_process(inquiry, pids[i])->name);
    return count > NAMED_PROCESSES ? inquiry_text(inquiry, "%s and %zu more", text, count - NAMED_PROCESSES)
                                   : text;
}
