#include "attach/repair.h"

#include "base/timed_task.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

/* /dev/urandom and its like check for a signal only after a multiple of this many bytes: exactly this before
 * Linux 5.18, and a page since. */
enum { GENERATED_BLOCK = 64 };

static enum descriptor_kind kind_at(const struct call_exit *exit, unsigned at)
{
    return descriptor_identify(exit->pid, exit->tid, call_argument(&exit->call, at)).kind;
}

static enum repair repair_for_eintr(const struct call_exit *exit, const struct call_rule *rule)
{
    if (call_lacks_first_argument(&exit->call))
        return REPAIR_IMPOSSIBLE;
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

static bool is_cut_generator_read(const struct call_exit *exit, const struct call_rule *rule)
{
    bool plain = rule->shape == SHAPE_BUFFER || rule->shape == SHAPE_VECTOR;
    if ((!plain && rule->shape != SHAPE_RANDOM) || exit->result <= 0 || exit->result % GENERATED_BLOCK != 0)
        return false;
    /* A vector's size is in the target's memory, which can be slow to answer. */
    if (rule->shape != SHAPE_VECTOR && (uint64_t)exit->result >= transfer_size(exit))
        return false;
    return (!plain || kind_at(exit, rule->fd_at) == DESCRIPTOR_GENERATOR) &&
           (uint64_t)exit->result < transfer_size(exit);
}

/* Whether the stop made the call abandon work that can safely be done again from the start. */
static bool abandoned_work(const struct call_exit *exit, const struct call_rule *rule)
{
    bool loads_bpf = exit->call.number == SYS_bpf && ((int)exit->call.arguments[0] == BPF_PROG_LOAD ||
                                                      call_lacks_first_argument(&exit->call));
    return loads_bpf ? exit->result == -EAGAIN : is_cut_generator_read(exit, rule);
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
        return call_lacks_first_argument(&exit->call) ? REPAIR_IMPOSSIBLE : REPAIR_RESTART;
    if (abandoned_work(exit, rule))
        return call_lacks_first_argument(&exit->call) ? REPAIR_IMPOSSIBLE : REPAIR_RERUN;
    /* With SO_LINGER, close() returns 0 even if the stop has ended its wait. */
    if (exit->call.number == SYS_close && exit->lingers)
        return REPAIR_IMPOSSIBLE;
    if (rule->shape == SHAPE_NONE || rule->shape == SHAPE_RANDOM || rule->shape == SHAPE_CONNECT)
        return REPAIR_NONE;
    /* If a read of its arguments timed out, as on a page that userfaultfd holds back, nothing is known. */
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
    /* When it times out, a first connect() gives EINPROGRESS, but a repeated one EALREADY. */
    if (rule->shape == SHAPE_CONNECT && exit->result == -EALREADY)
        return -EINPROGRESS;
    /* It was cut again, by an ignored signal: those interrupt a thread only while it is traced. */
    if (exit->result == -EINTR || exit->result == -ERESTART_RESTARTBLOCK)
        return -ERESTARTNOHAND;
    return abandoned_work(exit, rule) ? -ERESTARTNOINTR : exit->result;
}
