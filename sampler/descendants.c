#include "sampler/descendants.h"

#include "base/memory.h"
#include "base/scope.h"

#include <string.h>

/* Some sandboxes do not show the last pid. */
#define SEARCH_ANYWAY_NS (500 * NS_PER_MS)

enum { SEARCH_PAUSE_FACTOR = 10, BUSY_PERCENT = 2 };

static int by_pid(const void *a, const void *b)
{
    return COMPARE(((const struct found_process *)a)->pid, ((const struct found_process *)b)->pid);
}

/* `processes` are sorted. */
static const struct found_process *find_process(const struct found_process *processes, size_t count,
                                                pid_t pid)
{
    return count ? bsearch(&(struct found_process){.pid = pid}, processes, count, sizeof *processes, by_pid)
                 : NULL;
}

/* The processes that have appeared since the last search. */
static struct found_process *find_new_processes(struct descendants *descendants, size_t *count)
{
    struct found_process *new_processes = NULL, process = {0};
    size_t pid_count, known = 0;
    int *pids = proc_processes(&pid_count);
    *count = 0;
    for (size_t i = 0; i < pid_count; i++) {
        while (known < descendants->pid_count && descendants->pids[known] < pids[i])
            known++;
        bool is_new = known == descendants->pid_count || descendants->pids[known] != pids[i];
        process.pid = pids[i];
        if (is_new && pids[i] != descendants->front_pid && proc_stat(pids[i], pids[i], &process.stat))
            *APPEND(new_processes, *count) = process;
    }
    free(descendants->pids);
    descendants->pids = pids;
    descendants->pid_count = pid_count;
    return new_processes;
}

static struct found_process *find_new_descendants(struct descendants *descendants,
                                                  const struct thread_table *table, size_t *count)
{
    size_t new_count;
    SCOPED(free_memory) struct found_process *new_processes = find_new_processes(descendants, &new_count);
    SCOPED(free_memory) bool *descends = allocate(new_count, sizeof *descends);
    struct found_process *found = NULL;
    *count = 0;
    /* Once pids have wrapped around, a child can come before its parent. */
    for (size_t before = SIZE_MAX; before != *count;) {
        before = *count;
        for (size_t i = 0; i < new_count; i++) {
            pid_t parent = new_processes[i].stat.parent;
            if (descends[i] || !parent)
                continue;
            const struct found_process *new_parent = find_process(new_processes, new_count, parent);
            descends[i] = parent == descendants->launcher_pid || thread_table_find(table, parent) ||
                          (new_parent && descends[new_parent - new_processes]);
            if (descends[i])
                *APPEND(found, *count) = new_processes[i];
        }
    }
    return found;
}

static bool search_is_due(struct descendants *descendants, uint64_t now_ns)
{
    long last_pid = proc_load().newest_pid;
    /* Twice, since a pid is handed out a moment before its process shows. */
    if (last_pid != descendants->last_pid)
        descendants->searches_due = 2;
    descendants->last_pid = last_pid;
    return now_ns >= descendants->search_after_ns &&
           (descendants->searches_due > 0 || now_ns > descendants->searched_ns + SEARCH_ANYWAY_NS);
}

void descendants_add_new(struct descendants *descendants, struct thread_table *table)
{
    uint64_t now_ns = monotonic_ns();
    size_t count;
    if (!search_is_due(descendants, now_ns))
        return;
    unseen_children_read(&descendants->unseen, table, false);
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    SCOPED(free_memory) struct found_process *found = find_new_descendants(descendants, table, &count);
    descendants->searches_due -= descendants->searches_due > 0;
    descendants->searched_ns = now_ns;
    /* By CPU time: a search that was only preempted must not hide new processes for long. */
    if (table->started)
        descendants->search_after_ns =
            now_ns + SEARCH_PAUSE_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    if (table->started)
        unseen_children_count(&descendants->unseen, table, descendants->pids, descendants->pid_count);
    for (size_t i = 0; i < count; i++)
        thread_table_add_process(table, found[i].pid);
}

void descendants_forget_search(struct descendants *descendants)
{
    descendants->pid_count = 0;
    descendants->searches_due = MAX(descendants->searches_due, 1);
}

static struct found_process *find_left_out(struct descendants *descendants, const struct thread_table *table,
                                           size_t *count)
{
    descendants->pid_count = 0;
    struct found_process *found = find_new_descendants(descendants, table, count);
    for (size_t i = 0; i < *count; i++) {
        clockid_t clock;
        if (!thread_table_find(table, found[i].pid) && clock_getcpuclockid(found[i].pid, &clock) == 0)
            found[i].cpu_ns = clock_ns(clock);
    }
    return found;
}

void descendants_note_left_out(struct descendants *descendants, const struct thread_table *table)
{
    descendants->left_out = find_left_out(descendants, table, &descendants->left_out_count);
    sort(descendants->left_out, descendants->left_out_count, sizeof *descendants->left_out, by_pid);
}

void descendants_send_left_out(struct descendants *descendants, const struct thread_table *table,
                               uint64_t duration_ns)
{
    size_t count;
    SCOPED(free_memory) struct found_process *found = find_left_out(descendants, table, &count);
    for (size_t i = 0; i < count; i++) {
        struct left_out_child child = {.pid = found[i].pid, .cpu_ns = found[i].cpu_ns};
        const struct found_process *at_start =
            find_process(descendants->left_out, descendants->left_out_count, child.pid);
        child.cpu_ns = excess(child.cpu_ns, at_start ? at_start->cpu_ns : 0);
        memcpy(child.name, found[i].stat.name, sizeof child.name);
        if (child.cpu_ns >= MAX(STAT_ROUNDING_NS, duration_ns / 100 * BUSY_PERCENT))
            CHANNEL_ADD(table->channel, WIRE_LEFT_OUT, child);
    }
}
