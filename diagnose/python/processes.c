#include "diagnose/python/processes.h"

#include "base/memory.h"
#include "diagnose/dump_threads.h"
#include "diagnose/pid_namespace.h"
#include "runtime/python/page_cache.h"

enum { MOST_INTERPRETERS = 256, MOST_STATES = 1 << 14, MOST_FORKS = 4 };

static const struct python_runtime *runtime_in_session(const struct session *session, pid_t pid)
{
    for (uint32_t id = 0; id < session->process_count; id++)
        if (session->processes[id].pid == pid && !session->processes[id].ended)
            return &session->processes[id].python;
    return NULL;
}

/* A child outside the session has its parent's interpreter, if it has only forked. */
static const struct python_runtime *find_runtime(struct dump_context *context, pid_t pid)
{
    struct thread_stat stat;
    for (int forks = 0; forks <= MOST_FORKS; forks++, pid = stat.parent) {
        const struct python_runtime *runtime = runtime_in_session(context->diagnosis->session, pid);
        if (runtime)
            return runtime;
        if (!context->target->thread_stat(context->target, pid, pid, &stat) ||
            !(stat.flags & THREAD_FORKED_WITHOUT_EXEC))
            break;
    }
    return NULL;
}

bool python_reader_of(struct dump_context *context, const struct dump_thread *thread,
                      struct python_reader *reader)
{
    struct dump_process *process = dump_process_get(context, thread->pid);
    if (!process->python) {
        static const struct python_runtime none;
        process->python = find_runtime(context, thread->pid) ?: &none;
    }
    if (!process->python->layout.minor)
        return false;
    context->pages = context->pages ?: page_cache_create(context->target);
    *reader = page_cache_reader(context->pages, thread->pid, thread->tid, process->python);
    return true;
}

struct python_states python_states_of(struct dump_context *context, const struct python_reader *reader)
{
    struct cache_key key = {"thread states", (uint64_t)reader->pid, 0};
    const struct python_states *known = cache_find(context, key);
    if (known)
        return *known;
    struct python_states states;
    SCOPED(free_memory)
    struct python_thread *items =
        python_threads_newest(reader, MOST_INTERPRETERS, MOST_STATES, &states.count);
    states.items = context_keep(context, items, states.count * sizeof *items);
    cache_store(context, key, &states, sizeof states);
    return states;
}

pid_t python_thread_id(struct dump_context *context, const struct python_reader *reader, uint64_t pthread)
{
    struct cache_key key = {"pthread", (uint64_t)reader->pid, pthread};
    const pid_t *known = cache_find(context, key);
    if (known)
        return *known;
    pid_t inner_tid = python_inner_tid(reader, pthread);
    pid_t tid = inner_tid ? thread_by_inner_id(context, reader->pid, inner_tid) : 0;
    cache_store(context, key, &tid, sizeof tid);
    return tid;
}

/* A read that fails proves nothing, so each live thread must be known by another pthread_t; or the C library
 * must have marked the thread as ended. */
bool python_thread_is_gone(struct dump_context *context, const struct python_reader *reader, uint64_t pthread)
{
    bool is_pointer = pthread % sizeof pthread == 0 && pthread <= INT64_MAX;
    if (!is_pointer)
        return false;
    if (python_thread_has_ended(reader, pthread))
        return true;
    SCOPED(intern_clear) struct intern_table others = {0};
    struct python_states states = python_states_of(context, reader);
    for (size_t i = 0; i < states.count; i++) {
        pid_t tid = python_thread_id(context, reader, states.items[i].pthread);
        if (states.items[i].pthread != pthread)
            intern(&others, &tid, sizeof tid, NULL);
    }
    size_t count;
    SCOPED(free_memory) pid_t *tids = context->target->list_threads(context->target, reader->pid, &count);
    for (size_t i = 0; i < count; i++)
        if (intern_find(&others, &tids[i], sizeof *tids) == NO_ID)
            return false;
    return count > 0;
}

static struct cache_key state_key(pid_t tid)
{
    return (struct cache_key){"thread state", (uint64_t)tid, 0};
}

/* The first with a frame is that of the innermost interpreter that the thread runs. */
static const struct python_thread *state_of_thread(struct dump_context *context,
                                                   const struct python_reader *reader, pid_t tid)
{
    struct cache_key listed = {"thread states by id", (uint64_t)reader->pid, 0};
    struct python_states states = python_states_of(context, reader);
    for (size_t i = cache_find(context, listed) ? 0 : states.count; i-- > 0;)
        if (states.items[i].frame)
            cache_store(context, state_key(python_thread_id(context, reader, states.items[i].pthread)),
                        &states.items[i], sizeof *states.items);
    cache_store(context, listed, "", 0);
    return cache_find(context, state_key(tid));
}

struct python_frames python_frames_of(struct dump_context *context, const struct python_reader *reader,
                                      pid_t tid, size_t most)
{
    const struct python_thread *state = state_of_thread(context, reader, tid);
    struct python_frames frames = state ? python_frames_list(reader, state, most) : (struct python_frames){0};
    size_t count = 0;
    for (size_t i = 0; i < frames.count; i++)
        if (frames.items[i].code)
            frames.items[count++] = frames.items[i];
    frames.count = count;
    return frames;
}

struct python_code_names python_names_of(struct dump_context *context, const struct python_reader *reader,
                                         uint64_t code)
{
    struct cache_key key = {"code", (uint64_t)reader->pid, code};
    const struct python_code_names *known = cache_find(context, key);
    if (known)
        return *known;
    SCOPED(unref_python_code) struct python_code *copy = python_code_read(reader, code);
    SCOPED(free_memory) char *function = copy ? python_data_text(&copy->parts[CODE_NAME]) : NULL;
    SCOPED(free_memory) char *file = copy ? python_data_text(&copy->parts[CODE_FILE]) : NULL;
    struct python_code_names names = {context_format(context, "%s", function ?: ""),
                                      context_format(context, "%s", file ?: "")};
    cache_store(context, key, &names, sizeof names);
    return names;
}
