#include "diagnose/go/programs.h"

#include "base/clock.h"
#include "base/memory.h"
#include "diagnose/go/stacks.h"
#include "runtime/go/go.h"
#include "runtime/go/wait_times.h"
#include "runtime/runtime.h"

#include <inttypes.h>

/* For all processes. It is enough for over a million goroutines, which a leak can reach. */
#define READING_NS (10 * NS_PER_S)

struct group_key {
    uint64_t creator_pc, start_pc;
    uint32_t stack, status, wait_reason, is_whole;
};

struct tally {
    size_t count;
    uint64_t ids[GOROUTINE_EXAMPLES];
    uint64_t oldest_stamp; /* or 0 */
};

struct goroutine_search {
    struct dump_context *context;
    const struct go_scheduler *scheduler;
    struct go_program *program;
    struct go_walker *walker;
    uint64_t start_ns;
    struct intern_table stacks, keys, stamps;
    struct tally *tallies; /* by the id of the key */
    size_t tally_count;
    struct go_collections collections;
};

static void search_clear(struct goroutine_search *search)
{
    go_walker_destroy(search->walker);
    intern_clear(&search->stacks);
    intern_clear(&search->keys);
    intern_clear(&search->stamps);
    free(search->tallies);
    go_collections_clear(&search->collections);
}

static void keep_lowest_ids(struct tally *tally, uint64_t id)
{
    size_t at = MIN(tally->count, GOROUTINE_EXAMPLES);
    for (; at > 0 && tally->ids[at - 1] > id; at--)
        if (at < GOROUTINE_EXAMPLES)
            tally->ids[at] = tally->ids[at - 1];
    if (at < GOROUTINE_EXAMPLES)
        tally->ids[at] = id;
}

static void count_goroutine(void *context, const struct goroutine *goroutine, const struct walk *walk)
{
    struct goroutine_search *search = context;
    const void *frames = walk->depth ? (const void *)walk->frames : "";
    struct group_key key = {goroutine->creator_pc,
                            goroutine->start_pc,
                            intern(&search->stacks, frames, walk->depth * sizeof *walk->frames, NULL),
                            goroutine->status,
                            goroutine->wait_reason,
                            walk->end == WALK_ROOT};
    uint32_t id = intern(&search->keys, &key, sizeof key, NULL);
    if (id == search->tally_count)
        *APPEND(search->tallies, search->tally_count) = (struct tally){0};
    struct tally *tally = &search->tallies[id];
    keep_lowest_ids(tally, goroutine->id);
    tally->count++;
    uint64_t stamp = goroutine->wait_stamp;
    if (!stamp)
        return;
    tally->oldest_stamp = MIN(tally->oldest_stamp ?: stamp, stamp);
    bool is_new;
    intern(&search->stamps, &stamp, sizeof stamp, &is_new);
    if (is_new)
        *APPEND(search->collections.stamps, search->collections.stamp_count) = stamp;
}

static const char *function_at(const struct go_program *program, struct frame frame)
{
    struct symbol_answer answer = symbols_lookup_frame(program->modules[frame.module].symbols, frame);
    return answer.places[answer.place_count - 1].function.name;
}

/* As in Go's own dump. The one that runs finalizers is the program's while it is in one. */
static bool is_runtimes_own(const struct goroutine_search *search, const struct goroutine_group *group,
                            uint64_t start_pc)
{
    struct frame start;
    for (size_t i = 0; i < group->depth; i++)
        if (!go_is_runtime_function(function_at(search->program, group->frames[i])))
            return false;
    return start_pc && go_walker_locate(search->walker, start_pc, &start) &&
           go_starts_runtime_goroutine(function_at(search->program, start));
}

/* Before Go 1.20, the state does not tell a lock from a WaitGroup. */
static bool is_in_lock_wait(const struct go_program *program, const struct goroutine_group *group)
{
    for (size_t i = 0; i < group->depth; i++) {
        const char *function = function_at(program, group->frames[i]);
        if (!go_is_runtime_function(function))
            return go_awaits_lock_in(function);
    }
    return false;
}

static const char *describe_seconds(struct dump_context *context, uint64_t seconds)
{
    unsigned minute = 60, hour = 60 * minute;
    return seconds >= hour
               ? context_format(context, "%" PRIu64 "h %" PRIu64 "m", seconds / hour, seconds % hour / minute)
           : seconds >= minute
               ? context_format(context, "%" PRIu64 "m %" PRIu64 "s", seconds / minute, seconds % minute)
               : context_format(context, "%" PRIu64 "s", seconds);
}

static void describe_state(struct goroutine_search *search, const struct group_key *key,
                           struct goroutine_group *group)
{
    struct dump_context *context = search->context;
    struct cache_key cached = {"goroutine state", context->diagnosis->go.count,
                               (uint64_t)key->wait_reason << 32 | key->status};
    const char *state = cache_find(context, cached);
    if (!state) {
        SCOPED(free_memory) char *read = goroutine_state(search->scheduler, key->status, key->wait_reason);
        state = cache_store(context, cached, read, strlen(read) + 1);
    }
    group->state = group->state_text = context_format(context, "%s", state);
    if (group->longest_wait_s)
        group->state_text =
            context_format(context, "%s, %sfor at least %s", state, group->count > 1 ? "the longest " : "",
                           describe_seconds(context, group->longest_wait_s));
}

static void add_group(struct goroutine_search *search, const struct group_key *key, const struct tally *tally)
{
    struct go_program *program = search->program;
    size_t size = intern_key_size(&search->stacks, key->stack);
    struct goroutine_group group = {
        .count = tally->count,
        .longest_wait_s =
            excess(search->start_ns, go_waiting_by_ns(&search->collections, tally->oldest_stamp)) / NS_PER_S,
        .frames = context_keep(search->context, intern_key(&search->stacks, key->stack), size),
        .depth = size / sizeof *group.frames,
        .truncated = !key->is_whole && key->status != GOROUTINE_RUNNING,
    };
    if (is_runtimes_own(search, &group, key->start_pc)) {
        program->runtime_count += group.count;
        return;
    }
    memcpy(group.ids, tally->ids, sizeof group.ids);
    describe_state(search, key, &group);
    group.waits_for_lock = key->wait_reason && is_in_lock_wait(program, &group);
    group.has_creator = *group.ids != GO_MAIN_GOROUTINE && key->creator_pc &&
                        go_walker_locate(search->walker, key->creator_pc - 1, &group.creator);
    *APPEND(program->groups, program->group_count) = group;
    program->count += group.count;
}

/* Of the waits for locks, the oldest come first: those that queue behind a deadlock soon outnumber it. */
static int compare_groups(const void *left, const void *right)
{
    const struct goroutine_group *a = left, *b = right;
    if (a->waits_for_lock != b->waits_for_lock)
        return a->waits_for_lock ? -1 : 1;
    if (a->waits_for_lock && a->longest_wait_s != b->longest_wait_s)
        return COMPARE(b->longest_wait_s, a->longest_wait_s);
    return COMPARE(b->count, a->count) ?: COMPARE(*a->ids, *b->ids);
}

static int compare_stamps(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void list_goroutines(struct dump_context *context, const struct go_scheduler *scheduler,
                            struct go_program *program, uint64_t deadline_ns)
{
    SCOPED(search_clear)
    struct goroutine_search search = {context, scheduler, program,
                                      go_walker_create(context, &scheduler->process),
                                      .start_ns = monotonic_ns()};
    program->is_incomplete =
        !visit_goroutines(scheduler, search.walker, deadline_ns, count_goroutine, &search);
    struct go_collections *collections = &search.collections;
    sort(collections->stamps, collections->stamp_count, sizeof *collections->stamps, compare_stamps);
    if (collections->stamp_count > 0)
        go_collections_read(&scheduler->process, collections);
    for (uint32_t id = 0; id < search.tally_count; id++)
        add_group(&search, intern_key(&search.keys, id), &search.tallies[id]);
    sort(program->groups, program->group_count, sizeof *program->groups, compare_groups);
}

/* A thread enters Go through the runtime, so its outermost Go frame is in the module that has that. */
static const struct module_load *runtime_load_of(const struct session *session,
                                                 const struct dump_thread *thread)
{
    size_t end = thread->sampled ? thread->depth : 0;
    while (end > 0 && thread->frames[end - 1].kind != FRAME_GO)
        end--;
    const struct session_process *process = end ? &session->processes[thread->sampled->process] : NULL;
    for (size_t i = 0; process && i < process->load_count; i++)
        if (process->loads[i].module == thread->frames[end - 1].module)
            return &process->loads[i];
    return NULL;
}

static void add_program(struct dump_context *context, const struct dump_thread *thread,
                        const struct module_load *load, uint64_t deadline_ns)
{
    struct diagnosis *diagnosis = context->diagnosis;
    struct go_process process = {context->target, thread->pid, thread->tid,
                                 diagnosis->session->modules[load->module].symbols, *load};
    struct go_scheduler scheduler;
    bool has_time = monotonic_ns() < deadline_ns;
    bool is_found = has_time && go_scheduler_find(&process, &scheduler);
    /* A truncated stack may end in a plugin, whose copy of the runtime is not used. */
    for (size_t i = 0; !is_found && thread->truncated && i < diagnosis->go.count; i++)
        if (diagnosis->go.programs[i].pid == thread->pid)
            return;
    struct go_program *program = APPEND(diagnosis->go.programs, diagnosis->go.count);
    *program = (struct go_program){thread->pid, .is_unknown = has_time && !is_found, .is_incomplete = true};
    if (is_found)
        list_goroutines(context, &scheduler, program, deadline_ns);
}

void find_go_programs(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(intern_clear) struct intern_table loads = {0};
    uint64_t deadline_ns = monotonic_ns() + READING_NS;
    for (int truncated = 0; truncated <= 1; truncated++)
        for (size_t i = 0; i < diagnosis->thread_count && diagnosis->threads[i]->is_target; i++) {
            const struct dump_thread *thread = diagnosis->threads[i];
            const struct module_load *load = runtime_load_of(diagnosis->session, thread);
            bool is_new = false;
            if (load && thread->truncated == truncated)
                intern(&loads, (const void *)&load, sizeof(void *), &is_new);
            if (is_new)
                add_program(context, thread, load, deadline_ns);
        }
}

void go_programs_clear(struct go_programs *go)
{
    for (struct go_program *program = go->programs; go->count && program < go->programs + go->count;
         program++) {
        for (size_t i = 0; i < program->module_count; i++) {
            symbols_destroy(program->modules[i].symbols);
            free(program->modules[i].path);
        }
        free(program->modules);
        free(program->groups);
    }
    free(go->programs);
}
