#include "cli/watch/main_processes.h"

#include "base/memory.h"
#include "base/text.h"
#include "target/live/proc.h"

#include <stdlib.h>

void main_processes_clear(struct main_processes *processes)
{
    free(processes->is_main);
    free(processes->name);
}

static bool was_typed(const struct options *options, pid_t pid)
{
    for (size_t i = 0; i < options->typed_pid_count; i++) {
        /* A thread's id names its process. */
        struct thread_stat stat;
        if (options->sampling.pids[i] == pid || proc_stat(pid, options->sampling.pids[i], &stat))
            return true;
    }
    return false;
}

bool main_processes_add(struct main_processes *processes, const struct session *session, uint32_t id,
                        const struct options *options)
{
    while (processes->count <= id)
        *APPEND(processes->is_main, processes->count) = false;
    const struct session_process *added = &session->processes[id];
    bool has_parent = false;
    for (uint32_t other = 0; options->name && other < processes->count; other++) {
        const struct session_process *process = &session->processes[other];
        has_parent |= !process->ended && process->pid == added->parent_pid;
        /* Once pids have wrapped around, a child can come before its parent. */
        if (!process->ended && process->parent_pid == added->pid)
            processes->is_main[other] = was_typed(options, process->pid);
    }
    processes->is_main[id] = added->pid == session->command_pid || was_typed(options, added->pid) ||
                             (options->name && !has_parent);
    if (processes->is_main[id])
        main_processes_name(processes, session);
    return processes->is_main[id];
}

const char *main_processes_name(struct main_processes *processes, const struct session *session)
{
    for (uint32_t id = 0; id < processes->count; id++) {
        if (!processes->is_main[id] || session->processes[id].ended)
            continue;
        free(processes->name);
        processes->name = text_copy(session->processes[id].name);
        break;
    }
    return processes->name ?: "";
}
