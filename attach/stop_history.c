#include "attach/stop_history.h"

#include "attach/call_rules.h"
#include "base/scope.h"

#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static bool may_be_half_done(const struct syscall_entry *call)
{
    const struct call_rule *rule = call_rule(call->number);
    if (rule->timeout != TIMEOUT_OF_DESCRIPTOR || rule->shape == SHAPE_CONNECT)
        return false;
    if (rule->receives)
        return call_argument(call, rule->flags_at) & MSG_WAITALL;
    return !rule->size_at || call_argument(call, rule->size_at) > PIPE_BUF;
}

/* Outside a call, it may also wait for a FUSE server, or in a frozen cgroup. Only `wchan` tells them apart.
 */
static bool waits_for_userfault(pid_t pid, pid_t tid, const struct syscall_entry *call)
{
    if (call->number != NO_SYSCALL)
        return false;
    SCOPED(free_memory) char *function = proc_wait_channel(pid, tid);
    return !function || strstr(function, "userfault");
}

void stop_history_note_wait(struct stop_history *history, pid_t pid, pid_t tid,
                            const struct syscall_entry *call, char state)
{
    /* A stop ends no other kind of sleep. */
    if (state != 'S')
        return;
    history->lingers |= call->number == SYS_close;
    history->had_userfault = waits_for_userfault(pid, tid, call);
    history->is_fragile |=
        history->had_userfault || may_be_half_done(call) || (!STOPS_SHOW_CALLS && call_fails_at_stop(call));
}
