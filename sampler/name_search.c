#include "sampler/name_search.h"

#include "attach/refusal.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "sampler/thread_identity.h"
#include "sampler/thread_table.h"

#include <string.h>

#define LONGEST_UNCHECKED_NS (60 * NS_PER_S)

enum { MOST_ANCESTORS = 1024 };

bool name_pattern_compile(struct name_pattern *pattern, const char *typed, struct error *err)
{
    int fault = regcomp(&pattern->expression, typed, REG_EXTENDED);
    if (!fault)
        return true;
    char cause[128];
    regerror(fault, &pattern->expression, cause, sizeof cause);
    return fail_usage(err, "--name: '%s' is not a regular expression: %s", typed, cause);
}

void name_pattern_clear(struct name_pattern *pattern)
{
    regfree(&pattern->expression);
}

/* Whether `pid` is `ancestor`, or below it. */
static bool descends_from(pid_t pid, pid_t ancestor)
{
    struct thread_stat stat;
    for (int level = 0; pid != ancestor; level++, pid = stat.parent)
        if (level == MOST_ANCESTORS || !proc_stat(pid, pid, &stat))
            return false;
    return true;
}

static enum name_match match_process(const struct name_pattern *pattern, pid_t pid, const char *name)
{
    struct command_line line = {.pid = pid};
    command_line_read(&line, pattern->reader);
    const char *word_end = strchrnul(line.text, ' '), *slash = memrchr(line.text, '/', word_end - line.text);
    const char *program = slash ? slash + 1 : line.text;
    if (text_span_is(program, (size_t)(word_end - program), program_invocation_short_name))
        return NAME_NO_MATCH;
    if (regexec(&pattern->expression, name, 0, NULL, 0) == 0)
        return NAME_MATCHES;

    enum name_match found = NAME_NO_MATCH;
    const char *starts[] = {line.text, program};
    for (size_t i = 0; i < COUNT_OF(starts) && found != NAME_MATCHES; i++) {
        regmatch_t match;
        if (regexec(&pattern->expression, starts[i], 1, &match, 0) != 0 || starts[i] + match.rm_eo <= program)
            continue;
        /* The command lines of sudo, and of the shell that runs us, have the pattern itself. */
        if (starts[i] + match.rm_eo <= word_end || !descends_from(pattern->front_pid, pid))
            found = starts[i] + match.rm_so < word_end ? NAME_MATCHES : NAME_IN_ARGUMENTS;
    }
    return found;
}

enum name_match name_pattern_match(const struct name_pattern *pattern, pid_t pid)
{
    struct thread_stat stat;
    if (!proc_stat(pid, pid, &stat) || stat.flags & THREAD_OF_KERNEL ||
        (state_is_dead(stat.state) && proc_thread_count(pid) <= 1))
        return NAME_NO_MATCH;
    enum name_match match = match_process(pattern, pid, stat.name);
    return match != NAME_NO_MATCH && descends_from(pid, pattern->front_pid) ? NAME_NO_MATCH : match;
}

/* A process gets its name by an exec or sets its title, mostly soon after its start. So it is looked at again
 * each time that its age has doubled. */
struct name_candidate {
    pid_t pid;
    bool was_refused;
    uint64_t start_ns, checked_ns; /* since boot */
};

/* How hard to look. While a service is down, its new start is expected at any moment. */
struct search_pace {
    uint64_t shortest_pause_ns, longest_pause_ns;
    unsigned pause_per_cpu_time;
};

static const struct search_pace with_targets = {250 * NS_PER_MS, 5 * NS_PER_S, 1500},
                                without_targets = {50 * NS_PER_MS, NS_PER_S, 300};

static void list_candidates(struct name_search *search)
{
    size_t count, known = 0;
    SCOPED(free_memory) pid_t *pids = proc_processes(&count);
    struct name_candidate *candidates = allocate(count, sizeof *candidates);
    for (size_t i = 0; i < count; i++) {
        while (known < search->candidate_count && search->candidates[known].pid < pids[i])
            known++;
        bool is_known = known < search->candidate_count && search->candidates[known].pid == pids[i];
        struct thread_stat stat = {0};
        if (!is_known)
            proc_stat(pids[i], pids[i], &stat);
        candidates[i] = is_known ? search->candidates[known]
                                 : (struct name_candidate){pids[i], .start_ns = stat.start_ns};
    }
    free(search->candidates);
    search->candidates = candidates;
    search->candidate_count = count;
}

static bool try_candidate(const struct name_pattern *pattern, struct name_candidate *candidate,
                          struct thread_table *table)
{
    struct error err;
    pid_t pid;
    if (thread_table_find(table, candidate->pid) ||
        name_pattern_match(pattern, candidate->pid) != NAME_MATCHES)
        return false;
    if (attach_check(candidate->pid, table->config->no_stop, &pid, &err)) {
        thread_table_add_process(table, pid);
        return true;
    }
    /* One that has only ended meanwhile matches no more. */
    if (!candidate->was_refused && name_pattern_match(pattern, candidate->pid) == NAME_MATCHES)
        CHANNEL_ADD(table->channel, WIRE_REFUSED, err);
    candidate->was_refused = true;
    return false;
}

bool name_search_add_new(struct name_search *search, struct thread_table *table)
{
    const struct search_pace *pace = table->process_count > 0 ? &with_targets : &without_targets;
    uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);
    uint64_t pause_ns = MAX(search->cost_ns * pace->pause_per_cpu_time, pace->shortest_pause_ns);
    if (now_ns < search->searched_ns + MIN(pause_ns, pace->longest_pause_ns))
        return false;
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + timed_task_cpu_ns();
    bool has_added = false;
    list_candidates(search);
    for (struct name_candidate *at = search->candidates; at < search->candidates + search->candidate_count;
         at++) {
        if (at->checked_ns &&
            now_ns - at->checked_ns < MIN(excess(at->checked_ns, at->start_ns), LONGEST_UNCHECKED_NS))
            continue;
        at->checked_ns = now_ns;
        has_added |= try_candidate(&search->pattern, at, table);
    }
    search->searched_ns = now_ns;
    search->cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + timed_task_cpu_ns() - cpu_ns;
    return has_added;
}
