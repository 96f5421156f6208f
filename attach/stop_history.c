#include "attach/stop_history.h"

#include "attach/call_rules.h"
#include "base/scope.h"

#include <string.h>
#include <sys/syscall.h>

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
    history->blocks_in_transfers |= call_may_be_half_done(call);
    history->is_fragile |= history->had_userfault || history->blocks_in_transfers ||
                           (!STOPS_SHOW_CALLS && call_fails_at_stop(call));
}
