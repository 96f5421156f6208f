/* Groups the threads by stack, and puts the suspect groups first. */
#include "diagnose/verdict/findings.h"

#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/dump_threads.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/places.h"

enum { FIRST_IDLE_RANK = 3 };

/* Lower for waits that are likelier to be the trouble. Idle threads are in the last ones. */
static unsigned suspicion_rank(const struct dump_thread *thread)
{
    enum wait_kind kind = thread->wait.kind;
    if (thread->state == STATE_LOCK || thread->state == STATE_GIL || thread->state == STATE_SAFEPOINT)
        return 0;
    if (thread->is_unusual || kind == WAIT_CHILD || (thread->state == STATE_IO && kind != WAIT_ACCEPT))
        return 1;
    if (kind == WAIT_NONE || thread->state == STATE_OTHER)
        return 2;
    if (thread->state == STATE_CONDITION)
        return thread->class.is_jvms_own ? FIRST_IDLE_RANK + 3 : FIRST_IDLE_RANK;
    return FIRST_IDLE_RANK + (kind == WAIT_POLL || kind == WAIT_ACCEPT ? 1 : 2);
}

bool dump_thread_is_idle(const struct dump_thread *thread)
{
    return thread->role == ROLE_NONE && !thread->is_in_finding && thread->activity == ACTIVITY_BLOCKED &&
           suspicion_rank(thread) >= FIRST_IDLE_RANK;
}

static int compare_groups(const void *left, const void *right)
{
    const struct thread_group *a = left, *b = right;
    const struct dump_thread *first = a->threads[0], *second = b->threads[0];
    return COMPARE(first->role, second->role)
               ?: COMPARE(suspicion_rank(first), suspicion_rank(second))
                      ?: COMPARE(second->is_unusual, first->is_unusual) ?: COMPARE(b->count, a->count) ?: COMPARE(first->tid, second->tid);
}

static void add_by_stack(struct dump_context *context, struct grouping *grouping, struct dump_thread *thread)
{
    /* Threads without a stack of their own are grouped by their kernel stack. */
    if (thread->depth == 0)
        dump_thread_read_kernel_stack(context, thread);
    size_t kernel_depth = thread->sampled ? thread->sampled->kernel_depth : 0;
    SCOPED(free_memory) uint64_t *key = allocate(2 * thread->depth + kernel_depth + 6, sizeof *key);
    uint64_t *end = key;
    *end++ = thread->role;
    *end++ = thread->state;
    *end++ = thread->wait.kind;
    *end++ = thread->truncated;
    *end++ = (uintptr_t)thread->kernel_stack;
    *end++ = kernel_depth;
    for (size_t i = 0; i < kernel_depth; i++)
        *end++ = thread->sampled->kernel_frames[i].version;
    for (size_t i = 0; i < thread->depth; i++) {
        *end++ = (uint64_t)thread->frames[i].version << 32 | thread->frames[i].module;
        *end++ = thread->frames[i].address;
    }
    grouping_add(grouping, key, (size_t)(end - key) * sizeof *key, thread);
}

static bool has_shared_kind(const struct grouping *grouping, const size_t *of_kind, size_t i)
{
    enum wait_kind kind = grouping->groups[i].threads[0]->wait.kind;
    return kind != WAIT_NONE && of_kind[kind] > 1;
}

static void name_callers(struct dump_context *context, const struct grouping *grouping)
{
    SCOPED(intern_clear) struct intern_table sites = {0};
    SCOPED(free_memory) struct wait_callers *waits = allocate(grouping->count, sizeof *waits);
    size_t of_kind[WAIT_KIND_COUNT] = {0};
    for (size_t i = 0; i < grouping->count; i++)
        of_kind[grouping->groups[i].threads[0]->wait.kind]++;
    for (size_t i = 0; i < grouping->count; i++) {
        const struct dump_thread *first = grouping->groups[i].threads[0];
        uintptr_t key[] = {first->wait.kind, 0};
        if (has_shared_kind(grouping, of_kind, i)) {
            key[1] = (uintptr_t)describe_place(context, first->frames, first->depth);
            list_callers(context, first, &waits[i]);
        }
        waits[i].site = intern(&sites, key, sizeof key, NULL);
    }
    tell_waits_apart(waits, grouping->count);
    for (size_t i = 0; i < grouping->count; i++) {
        SCOPED(free_memory) char *text = wait_callers_text(&waits[i]);
        const char *callers = waits[i].has_siblings && *text ? context_format(context, "%s", text) : NULL;
        for (size_t member = 0; member < grouping->groups[i].count; member++) {
            grouping->groups[i].threads[member]->callers = callers;
            grouping->groups[i].threads[member]->is_unusual = waits[i].is_unusual;
        }
        free((void *)waits[i].names);
    }
}

void group_by_stack(struct dump_context *context)
{
    struct diagnosis *diagnosis = context->diagnosis;
    struct grouping grouping = {0};
    for (size_t i = 0; i < diagnosis->thread_count && diagnosis->threads[i]->is_target; i++)
        add_by_stack(context, &grouping, diagnosis->threads[i]);
    intern_clear(&grouping.keys);
    for (size_t i = 0; i < grouping.count; i++) {
        thread_group_sort(&grouping.groups[i]);
        dump_thread_read_kernel_stack(context, grouping.groups[i].threads[0]);
    }
    name_callers(context, &grouping);
    sort(grouping.groups, grouping.count, sizeof *grouping.groups, compare_groups);
    diagnosis->groups = grouping.groups;
    diagnosis->group_count = grouping.count;
}
