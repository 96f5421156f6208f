#include "diagnose/python/tasks.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "diagnose/dump_threads.h"
#include "diagnose/python/processes.h"
#include "runtime/python/tasks.h"

/* For all processes. The first half is for listing the tasks. */
#define READING_NS (3 * NS_PER_S)

struct known_code {
    struct python_code *code; /* or NULL */
    struct python_code_names names;
};

struct task_search {
    struct dump_context *context;
    struct python_reader reader;
    uint64_t deadline_ns;
    struct intern_table code_ids, group_ids;
    struct known_code *codes;
    size_t code_count, first_group;
};

static void search_clear(struct task_search *search)
{
    for (size_t i = 0; i < search->code_count; i++)
        python_code_unref(search->codes[i].code);
    free(search->codes);
    intern_clear(&search->code_ids);
    intern_clear(&search->group_ids);
}

static struct known_code code_at(struct task_search *search, uint64_t address)
{
    uint32_t id = intern(&search->code_ids, &address, sizeof address, NULL);
    if (id == search->code_count)
        *APPEND(search->codes, search->code_count) =
            (struct known_code){python_code_read(&search->reader, address),
                                python_names_of(search->context, &search->reader, address)};
    return search->codes[id];
}

/* Innermost first. False for a task that was half written. */
static bool name_frames(struct task_search *search, const struct python_task *task, struct task_frame *frames)
{
    for (size_t i = 0; i < task->depth; i++) {
        const struct python_frame *frame = &task->frames[task->depth - 1 - i];
        struct known_code known = code_at(search, frame->code);
        uint64_t offset;
        if (!known.code ||
            python_frame_offset(&search->reader, frame, known.code, 0, &offset) == FRAME_IS_WRONG)
            return false;
        frames[i] = (struct task_frame){known.names.function, known.names.file,
                                        python_code_line(known.code, offset) ?: known.code->first_line};
    }
    return true;
}

/* "Task", "Future"; or NULL. */
static const char *awaited_class(struct task_search *search, uint64_t awaited)
{
    if (!awaited)
        return NULL;
    const struct python_reader *reader = &search->reader;
    uint64_t type = python_type_of(reader, awaited);
    struct cache_key key = {"awaited", (uint64_t)reader->pid, type};
    const char *const *known = cache_find(search->context, key);
    if (known)
        return *known;
    SCOPED(free_memory) char *name = python_type_name(reader, type);
    const char *text = python_is_task(reader, awaited)            ? "Task"
                       : !name || text_ends_with(name, ".Future") ? "Future"
                       : strcmp(name, "_GatheringFuture") == 0    ? "gather"
                                                                  : name;
    text = context_format(search->context, "%s", text);
    cache_store(search->context, key, &text, sizeof text);
    return text;
}

static const char *name_of(struct task_search *search, const struct python_task *task)
{
    SCOPED(free_memory) char *name = python_task_name(&search->reader, task);
    return context_format(search->context, "%s", name ?: "?");
}

static void add_example(struct task_search *search, struct task_group *group, const struct python_task *task)
{
    struct python_task awaited;
    struct task_example *example = &group->examples[group->count];
    example->name = name_of(search, task);
    if (python_is_task(&search->reader, task->awaited) &&
        python_task_read(&search->reader, task->awaited, &awaited))
        example->awaited_name = name_of(search, &awaited);
}

static void add_task(struct task_search *search, uint64_t address)
{
    struct task_list *list = &search->context->diagnosis->tasks;
    struct python_task task;
    struct {
        const char *awaits;
        uint64_t is_truncated;
        struct task_frame frames[MOST_AWAITS];
    } key;
    if (!python_task_read(&search->reader, address, &task) || !name_frames(search, &task, key.frames))
        return;
    key.awaits = awaited_class(search, task.awaited);
    key.is_truncated = task.is_truncated;
    size_t size = task.depth * sizeof *key.frames;
    size_t id =
        search->first_group + intern(&search->group_ids, &key, sizeof key - sizeof key.frames + size, NULL);
    if (id == list->group_count)
        *APPEND(list->groups, list->group_count) =
            (struct task_group){.pid = search->reader.pid,
                                .awaits = key.awaits,
                                .frames = context_keep(search->context, key.frames, size),
                                .depth = task.depth,
                                .truncated = task.is_truncated};
    if (list->groups[id].count < TASK_EXAMPLES)
        add_example(search, &list->groups[id], &task);
    list->groups[id].count++;
    list->count++;
}

static void add_interpreter(struct task_search *search, struct python_states states, uint64_t interpreter)
{
    struct task_list *list = &search->context->diagnosis->tasks;
    size_t count, done = 0;
    uint64_t listing_ends_ns = search->deadline_ns - READING_NS / 2;
    SCOPED(free_memory)
    uint64_t *tasks =
        python_tasks_list(&search->reader, interpreter, states.items, states.count, listing_ends_ns, &count);
    list->is_incomplete |= monotonic_ns() >= listing_ends_ns;
    for (; done < count && monotonic_ns() < search->deadline_ns; done++)
        add_task(search, tasks[done]);
    list->is_incomplete |= done < count;
}

/* The stacks tell, so that nothing is read of other programs. */
static bool runs_event_loop(const struct session *session, const struct dump_thread *thread)
{
    for (size_t i = 0; i < thread->depth; i++) {
        const char *path = session->modules[thread->frames[i].module].path;
        if (text_ends_with(path, "/asyncio") || strstr(path, "/uvloop"))
            return true;
    }
    return false;
}

static int compare_groups(const void *left, const void *right)
{
    const struct task_group *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: COMPARE(a->pid, b->pid) ?: strverscmp(a->examples->name, b->examples->name);
}

void find_asyncio_tasks(struct dump_context *context)
{
    struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(intern_clear) struct intern_table pids = {0};
    uint64_t deadline_ns = monotonic_ns() + READING_NS;
    for (size_t i = 0; i < diagnosis->thread_count && diagnosis->threads[i]->is_target; i++) {
        const struct dump_thread *thread = diagnosis->threads[i];
        SCOPED(search_clear)
        struct task_search search = {context, .deadline_ns = deadline_ns,
                                     .first_group = diagnosis->tasks.group_count};
        if (intern_find(&pids, &thread->pid, sizeof(pid_t)) != NO_ID ||
            !runs_event_loop(diagnosis->session, thread) ||
            !python_reader_of(context, thread, &search.reader) ||
            search.reader.runtime->layout.minor < OLDEST_MINOR_WITH_TASKS)
            continue;
        intern(&pids, &thread->pid, sizeof(pid_t), NULL);
        struct python_states states = python_states_of(context, &search.reader);
        for (size_t at = 0; at < states.count; at++)
            if (at == 0 || states.items[at].interpreter != states.items[at - 1].interpreter)
                add_interpreter(&search, states, states.items[at].interpreter);
    }
    sort(diagnosis->tasks.groups, diagnosis->tasks.group_count, sizeof *diagnosis->tasks.groups,
         compare_groups);
}
