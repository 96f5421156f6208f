#include "sampler/descendants.h"

#include "base/memory.h"
#include "base/scope.h"
#include "sampler/thread_names.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Some sandboxes do not show the last pid. */
#define SEARCH_ANYWAY_NS (500 * NS_PER_MS)
#define LEAST_BUSY_NS (20 * NS_PER_MS)

enum { SEARCH_PAUSE_FACTOR = 10, BUSY_PERCENT = 2 };

static int by_pid(const void *a, const void *b)
{
    return COMPARE(((const struct relative *)a)->pid, ((const struct relative *)b)->pid);
}

/* `relatives` are sorted. */
static const struct relative *find_relative(const struct relative *relatives, size_t count, pid_t pid)
{
    return count ? bsearch(&(struct relative){.pid = pid}, relatives, count, sizeof *relatives, by_pid)
                 : NULL;
}

/* The processes that have appeared since the last search. */
static struct relative *find_newcomers(struct family *family, size_t *count)
{
    struct relative *newcomers = NULL, newcomer = {0};
    size_t pid_count, known = 0;
    int *pids = proc_processes(&pid_count);
    *count = 0;
    for (size_t i = 0; i < pid_count; i++) {
        while (known < family->pid_count && family->pids[known] < pids[i])
            known++;
        bool is_new = known == family->pid_count || family->pids[known] != pids[i];
        newcomer.pid = pids[i];
        if (is_new && pids[i] != family->front_pid && proc_stat(pids[i], pids[i], &newcomer.stat))
            *APPEND(newcomers, *count) = newcomer;
    }
    free(family->pids);
    family->pids = pids;
    family->pid_count = pid_count;
    return newcomers;
}

static struct relative *find_new_descendants(struct family *family, const struct roster *roster,
                                             size_t *count)
{
    size_t newcomer_count;
    SCOPED(free_memory) struct relative *newcomers = find_newcomers(family, &newcomer_count);
    SCOPED(free_memory) bool *descends = allocate(newcomer_count, sizeof *descends);
    struct relative *descendants = NULL;
    *count = 0;
    /* Once pids have wrapped around, a child can come before its parent. */
    for (size_t before = SIZE_MAX; before != *count;) {
        before = *count;
        for (size_t i = 0; i < newcomer_count; i++) {
            pid_t parent = newcomers[i].stat.parent;
            if (descends[i] || !parent)
                continue;
            const struct relative *new_parent = find_relative(newcomers, newcomer_count, parent);
            descends[i] = parent == family->keeper_pid || roster_find(roster, parent) ||
                          (new_parent && descends[new_parent - newcomers]);
            if (descends[i])
                *APPEND(descendants, *count) = newcomers[i];
        }
    }
    return descendants;
}

static bool search_is_due(struct family *family, uint64_t now_ns)
{
    long last_pid = proc_load().newest_pid;
    /* Twice, since a pid is handed out a moment before its process shows. */
    if (last_pid != family->last_pid)
        family->searches_due = 2;
    family->last_pid = last_pid;
    return now_ns >= family->search_after_ns &&
           (family->searches_due > 0 || now_ns > family->searched_ns + SEARCH_ANYWAY_NS);
}

void family_adopt(struct family *family, struct roster *roster)
{
    uint64_t now_ns = monotonic_ns();
    size_t count;
    if (!search_is_due(family, now_ns))
        return;
    SCOPED(free_memory) struct relative *descendants = find_new_descendants(family, roster, &count);
    family->searches_due -= family->searches_due > 0;
    family->searched_ns = now_ns;
    if (roster->started)
        family->search_after_ns = now_ns + SEARCH_PAUSE_FACTOR * (monotonic_ns() - now_ns);
    for (size_t i = 0; i < count; i++)
        roster_add_process(roster, descendants[i].pid);
}

/* `stat` rounds down, so the truth may be higher by `rounding_ns`. */
static uint64_t reaped_by(pid_t pid, uint64_t rounding_ns)
{
    struct thread_stat stat;
    return proc_stat(pid, pid, &stat) && stat.reaped_ns ? stat.reaped_ns + rounding_ns : 0;
}

/* Once it has exited, its usage is to be had without rounding. */
static uint64_t reaped_by_keeper(pid_t pid, uint64_t rounding_ns)
{
    siginfo_t event = {0};
    struct rusage usage;
    if (syscall(SYS_waitid, P_PID, pid, &event, WEXITED | WNOHANG | WNOWAIT, &usage) < 0 || !event.si_pid)
        return reaped_by(pid, rounding_ns);
    clockid_t clock;
    uint64_t own_ns = clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
    return excess(timeval_to_ns(usage.ru_utime) + timeval_to_ns(usage.ru_stime), own_ns);
}

/* All that the living members have used, and their ended children, as of our last readings. */
static uint64_t family_cpu_ns(const struct family *family, const struct roster *roster, uint64_t rounding_ns)
{
    uint64_t cpu_ns = family->keeper_pid ? reaped_by_keeper(family->keeper_pid, rounding_ns) : 0;
    for (size_t i = 0; i < roster->process_count; i++)
        cpu_ns += reaped_by(roster->processes[i]->pid, rounding_ns);
    /* After all the parents, so that one that is reaped meanwhile cannot count twice. */
    for (size_t i = 0; i < roster->process_count; i++)
        if (identity_holds(roster->processes[i]))
            cpu_ns += roster->processes[i]->clock_start_ns + roster->processes[i]->cpu_ns;
    return cpu_ns;
}

void family_note_cpu(struct family *family, const struct roster *roster)
{
    family->cpu_at_start_ns = family_cpu_ns(family, roster, STAT_ROUNDING_NS);
}

uint64_t family_unseen_cpu_ns(const struct family *family, const struct roster *roster)
{
    uint64_t seen_ns = roster->ended_cpu_ns;
    for (size_t i = 0; i < roster->process_count; i++)
        seen_ns += MAX(roster->processes[i]->cpu_ns, roster->processes[i]->threads_cpu_ns);
    return excess(family_cpu_ns(family, roster, 0), family->cpu_at_start_ns + seen_ns);
}

static struct relative *find_left_out(struct family *family, const struct roster *roster, size_t *count)
{
    family->pid_count = 0;
    struct relative *descendants = find_new_descendants(family, roster, count);
    for (size_t i = 0; i < *count; i++) {
        clockid_t clock;
        if (!roster_find(roster, descendants[i].pid) && clock_getcpuclockid(descendants[i].pid, &clock) == 0)
            descendants[i].cpu_ns = clock_ns(clock);
    }
    return descendants;
}

void family_note_left_out(struct family *family, const struct roster *roster)
{
    family->left_out = find_left_out(family, roster, &family->left_out_count);
    sort(family->left_out, family->left_out_count, sizeof *family->left_out, by_pid);
}

void family_send_left_out(struct family *family, const struct roster *roster, uint64_t duration_ns)
{
    size_t count;
    SCOPED(free_memory) struct relative *descendants = find_left_out(family, roster, &count);
    for (size_t i = 0; i < count; i++) {
        struct left_out_child child = {.pid = descendants[i].pid, .cpu_ns = descendants[i].cpu_ns};
        const struct relative *at_start = find_relative(family->left_out, family->left_out_count, child.pid);
        child.cpu_ns = excess(child.cpu_ns, at_start ? at_start->cpu_ns : 0);
        memcpy(child.name, descendants[i].stat.name, sizeof child.name);
        if (child.cpu_ns >= MAX(LEAST_BUSY_NS, duration_ns / 100 * BUSY_PERCENT))
            OUTBOX_ADD(roster->outbox, WIRE_LEFT_OUT, child);
    }
}
