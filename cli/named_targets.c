#include "cli/named_targets.h"

#include "attach/refusal.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/message.h"
#include "sampler/name_search.h"
#include "target/live/proc.h"

struct named_processes {
    pid_t *pids;
    size_t count;
    pid_t near_miss; /* has the pattern among its arguments; or 0 */
};

static bool find_processes(struct named_processes *found, const char *typed, struct error *err)
{
    SCOPED(worker_process_end) struct worker_process reader = {0};
    struct name_pattern pattern = {.front_pid = getpid(), .reader = &reader};
    if (!name_pattern_compile(&pattern, typed, err))
        return false;
    size_t count;
    SCOPED(free_memory) pid_t *pids = proc_processes(&count);
    for (size_t i = 0; i < count; i++) {
        enum name_match match = name_pattern_match(&pattern, pids[i]);
        if (match == NAME_MATCHES)
            *APPEND(found->pids, found->count) = pids[i];
        else if (match == NAME_IN_ARGUMENTS)
            found->near_miss = pids[i];
    }
    name_pattern_clear(&pattern);
    return true;
}

static bool accept_no_match(const struct options *options, pid_t near_miss, struct error *err)
{
    bool waits = options->command == COMMAND_WATCH;
    fail(err, "no process has a name or title that matches '%s'%s", options->name,
         waits ? "; waiting for one" : "");
    if (near_miss)
        fail_hint(err, "pid %d has it among its arguments; to match those too, begin the pattern with .*",
                  near_miss);
    if (waits && !options->quiet)
        message_error(err);
    return waits;
}

bool add_named_targets(struct options *options, struct error *err)
{
    struct named_processes found = {0};
    if (!find_processes(&found, options->name, err))
        return false;
    SCOPED(free_memory) pid_t *matches = found.pids;
    if (found.count == 0)
        return accept_no_match(options, found.near_miss, err);
    size_t refused_count = 0;
    for (size_t i = 0; i < found.count; i++) {
        pid_t pid;
        struct error refusal;
        if (attach_check(matches[i], options->sampling.no_stop, &pid, &refusal))
            options_add_pid(options, pid);
        else if (refused_count++ == 0)
            *err = refusal;
    }
    if (refused_count == found.count)
        return false;
    /* The sampler of watch meets them again, and then tells of each. */
    if (refused_count > 0 && options->command != COMMAND_WATCH)
        message("%zu of the %zu processes that match are left out: %s", refused_count, found.count,
                err->message);
    return true;
}
