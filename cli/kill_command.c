#include "cli/kill_command.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "cli/message.h"
#include "target/live/proc.h"

#include <poll.h>
#include <signal.h>

#define GRACE_NS (2 * NS_PER_S)
#define CHECK_EVERY_NS (5 * NS_PER_MS)

struct family {
    struct member {
        pid_t pid;
        uint64_t start_ns; /* tells it from a later process with its id */
    } * members;
    size_t count;
    pid_t launcher_pid; /* adopts the command's orphans, until the command ends */
};

static bool is_alive(const struct member *member)
{
    struct thread_stat stat;
    return proc_stat(member->pid, member->pid, &stat) && stat.start_ns == member->start_ns &&
           (!state_is_dead(stat.state) || proc_thread_count(member->pid) > 1);
}

static bool has_member(const struct family *family, pid_t pid)
{
    for (size_t i = 0; i < family->count; i++)
        if (family->members[i].pid == pid && is_alive(&family->members[i]))
            return true;
    return false;
}

static void add_descendants(struct family *family)
{
    size_t count;
    SCOPED(free_memory) pid_t *pids = proc_processes(&count);
    /* Once pids have wrapped around, a child can come before its parent. */
    for (size_t before = SIZE_MAX; before != family->count;) {
        before = family->count;
        for (size_t i = 0; i < count; i++) {
            struct thread_stat stat;
            if (!pids[i] || !proc_stat(pids[i], pids[i], &stat) || has_member(family, pids[i]) ||
                !((stat.parent && stat.parent == family->launcher_pid) || has_member(family, stat.parent)))
                continue;
            *APPEND(family->members, family->count) = (struct member){pids[i], stat.start_ns};
            pids[i] = 0;
        }
    }
}

static void signal_all(const struct family *family, int signal_number)
{
    for (size_t i = 0; i < family->count; i++)
        if (is_alive(&family->members[i]))
            kill(family->members[i].pid, signal_number);
}

static bool await_end(const struct family *family)
{
    uint64_t deadline_ns = monotonic_ns() + GRACE_NS;
    for (size_t i = 0; i < family->count; i++)
        for (; is_alive(&family->members[i]); sleep_for(CHECK_EVERY_NS))
            if (monotonic_ns() > deadline_ns)
                return false;
    return true;
}

/* As one that has become another user's, or waits for a disk that does not answer. */
static void tell_of_survivors(const struct family *family)
{
    for (size_t i = 0; i < family->count; i++)
        if (is_alive(&family->members[i]))
            message("--kill could not end pid %d", family->members[i].pid);
}

bool kill_command(const struct session *session)
{
    struct thread_stat stat;
    struct pollfd ended = {.fd = session_command_fd(session), .events = POLLIN};
    if (!proc_stat(session->command_pid, session->command_pid, &stat) || poll(&ended, 1, 0) > 0 ||
        !is_alive(&(struct member){session->command_pid, stat.start_ns}))
        return false;
    struct family family = {.launcher_pid = stat.parent};
    add_descendants(&family);
    /* It ends with the command, and its id is then free. */
    family.launcher_pid = 0;
    signal_all(&family, SIGTERM);
    signal_all(&family, SIGCONT);
    if (!await_end(&family)) {
        add_descendants(&family);
        signal_all(&family, SIGKILL);
        await_end(&family);
        tell_of_survivors(&family);
    }
    free(family.members);
    return true;
}
