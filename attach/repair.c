#include "attach/repair.h"

#include "base/timed_task.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

/* After which a generator looks for a signal: this before Linux 5.18, and a page since. */
enum { GENERATED_BLOCK = 64 };

static enum descriptor_kind kind_at(const struct call_exit *exit, unsigned at)
{
    return descriptor_identify(exit->pid, exit->tid, call_argument(&exit->call, at)).kind;
}

static enum repair repair_for_eintr(const struct call_exit *exit, const struct call_rule *rule)
{
    if (rule->shape == SHAPE_CONNECT)
        return REPAIR_RERUN;
    if (rule->on_eintr == EINTR_RESTART)
        return REPAIR_RESTART;
    /* Anywhere else, as on FUSE, the call may have had its effect. */
    bool on_socket = rule->on_eintr == EINTR_RESTART_ON_SOCKET &&
                     (kind_at(exit, rule->fd_at) == DESCRIPTOR_SOCKET ||
                      (rule->shape == SHAPE_SPLICE && kind_at(exit, 1) == DESCRIPTOR_SOCKET));
    return on_socket ? REPAIR_RESTART : REPAIR_IMPOSSIBLE;
}

static bool is_cut_generation(const struct call_exit *exit, const struct call_rule *rule)
{
    bool plain = rule->shape == SHAPE_BUFFER || rule->shape == SHAPE_VECTOR;
    if ((!plain && rule->shape != SHAPE_RANDOM) || exit->result <= 0 || exit->result % GENERATED_BLOCK != 0)
        return false;
    return (uint64_t)exit->result < transfer_size(exit) &&
           (!plain || kind_at(exit, rule->fd_at) == DESCRIPTOR_GENERATOR);
}

/* Whether the call gave up work that it can do again from the start. */
static bool gave_up(const struct call_exit *exit, const struct call_rule *rule)
{
    bool verifies = exit->call.number == SYS_bpf && (int)exit->call.arguments[0] == BPF_PROG_LOAD;
    return verifies ? exit->result == -EAGAIN : is_cut_generation(exit, rule);
}

enum repair repair_needed(const struct call_exit *exit, struct transfer *transfer)
{
    const struct call_rule *rule = call_rule(exit->call.number);
    if (exit->call.number == NO_SYSCALL)
        return REPAIR_NONE;
    if (exit->result == -EINTR)
        return repair_for_eintr(exit, rule);
    /* The kernel would go on with restart_syscall(), which a hand-written filter may not expect. */
    if (exit->result == -ERESTART_RESTARTBLOCK && exit->call.number != SYS_restart_syscall &&
        has_seccomp_filter(exit->pid, exit->tid))
        return REPAIR_RESTART;
    if (gave_up(exit, rule))
        return REPAIR_RERUN;
    /* It returns 0 whether or not its lingering was ended. */
    if (exit->call.number == SYS_close && exit->lingers)
        return REPAIR_IMPOSSIBLE;
    if (rule->shape == SHAPE_NONE || rule->shape == SHAPE_RANDOM || rule->shape == SHAPE_CONNECT)
        return REPAIR_NONE;
    /* Its arguments may be in memory that does not answer. */
    uint64_t failures = timed_task_failures();
    enum repair repair = transfer_begin(transfer, exit);
    return timed_task_failures() == failures ? repair : REPAIR_IMPOSSIBLE;
}

bool repair_restarts_timeout(const struct call_exit *exit, enum repair repair)
{
    return (repair == REPAIR_RESTART || repair == REPAIR_RERUN) && call_was_interrupted(exit->result) &&
           exit->waited_ns > 0 && !call_survives_stop(exit->pid, exit->tid, &exit->call);
}

int64_t repair_rerun_result(const struct call_exit *exit)
{
    const struct call_rule *rule = call_rule(exit->call.number);
    /* A second connect() on the same attempt has another word for a timeout. */
    if (rule->shape == SHAPE_CONNECT && exit->result == -EALREADY)
        return -EINPROGRESS;
    /* Cut again, by a signal that only reaches a traced thread. */
    if (exit->result == -EINTR)
        return -ERESTARTNOHAND;
    return gave_up(exit, rule) ? -ERESTARTNOINTR : exit->result;
}
