/* Threads that wait for each other. The graph's nodes are the threads, then the processes: a pipe's reader
 * waits for the processes at its other end, and any thread of those could write. */
#include "diagnose/verdict/findings.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "diagnose/confirm_waits.h"
#include "diagnose/dump_threads.h"
#include "diagnose/python/waits.h"
#include "diagnose/thread_sets.h"
#include "diagnose/verdict/cycle_text.h"
#include "diagnose/verdict/stuck_process.h"

/* Longer than TCP holds back a segment or an acknowledgement. */
#define NETWORK_LAG_NS (250 * NS_PER_MS)
/* Long enough to tell a slow reader of a pipe from a stuck one. */
#define POSSIBLE_CYCLE_HOLD_NS (100 * NS_PER_MS)

static void add_edge(struct graph *graph, uint32_t from, uint32_t to)
{
    *APPEND(graph->edges, graph->edge_count) = (struct edge){from, to};
}

static uint32_t process_node(const struct dump_context *context, pid_t pid)
{
    return (uint32_t)context->diagnosis->thread_count + intern_find(&context->process_ids, &pid, sizeof pid);
}

/* The thread's own process comes last, since a cycle through others explains more. */
static void add_wait(const struct dump_context *context, struct graph *graph, uint32_t node,
                     enum finding_kind kind)
{
    const struct dump_thread *thread = context->diagnosis->threads[node];
    const struct wait *wait = &thread->wait;
    if (thread->role != ROLE_NONE || (wait->timed && kind != FINDING_TIMED_CYCLE) ||
        ((wait->open_ended || wait->signal) && kind != FINDING_POSSIBLE_CYCLE))
        return;
    if (wait->holder == HOLDER_ALIVE && dump_thread_index(context, wait->owner_tid) != NO_ID)
        add_edge(graph, node, dump_thread_index(context, wait->owner_tid));
    bool is_own_peer = false;
    for (size_t i = 0; i < wait->peer_count; i++) {
        is_own_peer |= wait->peers[i] == thread->pid;
        if (wait->peers[i] != thread->pid)
            add_edge(graph, node, process_node(context, wait->peers[i]));
    }
    if ((is_own_peer && kind != FINDING_POSSIBLE_CYCLE) ||
        (wait->needs_own_thread && kind == FINDING_DEADLOCK))
        add_edge(graph, node, process_node(context, thread->pid));
}

enum { RANK_COUNT = 3 };

/* Threads that wait for another process come first, for the shortest cycle. Those that wait for any thread of
 * their own explain the least. */
static int rank_in_process(const struct wait *wait)
{
    return wait->peer_count > 0 ? 0 : wait->needs_own_thread ? 2 : 1;
}

static void add_process(const struct dump_context *context, struct graph *graph,
                        const struct dump_process *process)
{
    uint32_t node = process_node(context, process->pid);
    for (int rank = 0; process->listed && rank < RANK_COUNT; rank++)
        for (size_t i = 0; i < process->thread_count; i++)
            if (rank_in_process(&context->diagnosis->threads[process->threads[i]]->wait) == rank)
                add_edge(graph, node, process->threads[i]);
}

static struct cycles find_candidates(const struct dump_context *context, enum finding_kind kind)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    struct graph graph = {.node_count = (uint32_t)(diagnosis->thread_count + context->process_count)};
    SCOPED(free_memory) bool *is_start = allocate(graph.node_count, sizeof *is_start);
    for (uint32_t node = 0; node < diagnosis->thread_count; node++) {
        add_wait(context, &graph, node, kind);
        /* A stuck worker is worth reporting, though the pool that waits for it has other workers. */
        is_start[node] =
            diagnosis->threads[node]->is_target || diagnosis->threads[node]->wait.may_be_inherited;
    }
    for (size_t i = 0; i < context->process_count; i++)
        add_process(context, &graph, context->processes[i]);
    SCOPED(free_memory) struct edge *edges = graph.edges;
    return graph_find_cycles(&graph, is_start,
                             kind == FINDING_POSSIBLE_CYCLE ? CYCLE_ANY : CYCLE_INESCAPABLE);
}

/* Idle processes often form a cycle that another thread could break: they read from each other, or wait for a
 * child that reads from them. Such a cycle is reported only if it has a blocked writer, a wait for a file's
 * or a Java lock, or one that only a signal can end, and none of the threads that could break it is running.
 */
static bool is_worth_reporting(const struct diagnosis *diagnosis, const struct cycle *cycle,
                               enum finding_kind kind)
{
    SCOPED(thread_group_clear)
    struct thread_group members = threads_among(diagnosis, cycle->members, cycle->member_count);
    SCOPED(thread_group_clear)
    struct thread_group reach = threads_among(diagnosis, cycle->reach, cycle->reach_count);
    bool timed = false, is_urgent = false, runs = false;
    for (size_t i = 0; i < members.count; i++) {
        const struct wait *wait = &members.threads[i]->wait;
        timed |= wait->timed;
        is_urgent |= wait->kind == WAIT_WRITE || wait->kind == WAIT_FILE_LOCK || wait->signal ||
                     (wait->is_java && wait->open_ended);
    }
    for (size_t i = 0; i < reach.count; i++)
        runs |= reach.threads[i]->wait.kind == WAIT_NONE;
    return kind == FINDING_DEADLOCK || (kind == FINDING_TIMED_CYCLE ? timed : is_urgent && !runs);
}

/* The finding is true only if none of these has moved. */
static const uint32_t *nodes_to_confirm(const struct cycle *cycle, enum finding_kind kind, size_t *count)
{
    *count = kind == FINDING_DEADLOCK ? cycle->reach_count : cycle->member_count;
    return kind == FINDING_DEADLOCK ? cycle->reach : cycle->members;
}

/* Returns for how long the waits must last. */
static uint64_t flag_for_confirmation(const struct diagnosis *diagnosis, const struct cycle *cycle,
                                      enum finding_kind kind, bool *flags)
{
    uint64_t hold_ns = kind == FINDING_POSSIBLE_CYCLE ? POSSIBLE_CYCLE_HOLD_NS : 0;
    size_t count;
    const uint32_t *nodes = nodes_to_confirm(cycle, kind, &count);
    for (size_t i = 0; i < count; i++) {
        if (nodes[i] >= diagnosis->thread_count)
            continue;
        flags[nodes[i]] = true;
        if (diagnosis->threads[nodes[i]]->wait.may_lag)
            hold_ns = NETWORK_LAG_NS;
    }
    return hold_ns;
}

/* Also forgets the holders of the waits that were not confirmed. */
static bool is_confirmed(const struct diagnosis *diagnosis, const struct cycle *cycle, enum finding_kind kind,
                         const bool *confirmed)
{
    bool all = true;
    size_t count;
    const uint32_t *nodes = nodes_to_confirm(cycle, kind, &count);
    for (size_t i = 0; i < count; i++) {
        if (nodes[i] < diagnosis->thread_count && !confirmed[nodes[i]]) {
            wait_forget_holder(&diagnosis->threads[nodes[i]]->wait);
            all = false;
        }
    }
    return all;
}

static void find_cycles_of_kind(struct dump_context *context, enum finding_kind kind)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(cycles_clear) struct cycles cycles = find_candidates(context, kind);
    SCOPED(free_memory) bool *confirmed = allocate(diagnosis->thread_count, sizeof *confirmed);
    SCOPED(free_memory) bool *worth = allocate(cycles.count, sizeof *worth);
    uint64_t hold_ns = 0;
    for (size_t i = 0; i < cycles.count; i++) {
        worth[i] = is_worth_reporting(diagnosis, &cycles.items[i], kind);
        uint64_t needed_ns =
            worth[i] ? flag_for_confirmation(diagnosis, &cycles.items[i], kind, confirmed) : 0;
        hold_ns = MAX(hold_ns, needed_ns);
    }
    confirm_waits(context, confirmed, hold_ns);
    for (size_t i = 0; i < cycles.count; i++)
        worth[i] = worth[i] && is_confirmed(diagnosis, &cycles.items[i], kind, confirmed);
    /* Cycles of known holders come first, since they explain more. */
    for (size_t i = 0; i < cycles.count; i++)
        if (worth[i] && !thread_without_holder(diagnosis, &cycles.items[i]) &&
            !(kind == FINDING_DEADLOCK && find_releasing_signal(context, &cycles.items[i])))
            report_cycle(context, &cycles.items[i], kind);
    for (size_t i = 0; i < cycles.count; i++)
        if (worth[i] && thread_without_holder(diagnosis, &cycles.items[i]))
            report_stuck_process(context, &cycles.items[i]);
}

static void find_signal_handlers(struct dump_context *context)
{
    SCOPED(cycles_clear) struct cycles cycles = find_candidates(context, FINDING_DEADLOCK);
    for (size_t i = 0; i < cycles.count; i++) {
        SCOPED(thread_group_clear)
        struct thread_group reach =
            threads_among(context->diagnosis, cycles.items[i].reach, cycles.items[i].reach_count);
        for (size_t at = 0; at < reach.count; at++)
            find_python_handler(context, reach.threads[at]);
    }
}

void find_cycles(struct dump_context *context, bool proven_only)
{
    find_signal_handlers(context);
    find_cycles_of_kind(context, FINDING_DEADLOCK);
    find_reentered_locks(context, proven_only);
    if (proven_only)
        return;
    find_cycles_of_kind(context, FINDING_TIMED_CYCLE);
    find_cycles_of_kind(context, FINDING_POSSIBLE_CYCLE);
}
