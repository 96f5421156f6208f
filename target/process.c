#include "target/process.h"

#include "base/clock.h"
#include "base/text.h"
#include "target/target.h"

#include <string.h>

const char *target_inner_path(const struct target_process *process, const char *path)
{
    const char *root = process->root_path ?: "";
    return text_starts_with(path, root) && path[strlen(root)] == '/' ? path + strlen(root) : path;
}

size_t target_read_memory(const struct target_process *process, uint64_t address, void *buffer, size_t size)
{
    return process->target->read_memory(process->target, process->pid, process->tid, address, buffer, size);
}

size_t target_read_resident(const struct target_process *process, uint64_t address, void *buffer, size_t size)
{
    return process->target->read_resident(process->target, process->pid, process->tid, address, buffer, size);
}

bool target_may_run_older_file(const struct target_process *process, const struct map_entry *entry,
                               const struct stat *file)
{
    struct thread_stat stat;
    if (!entry->is_from_snapshot ||
        !process->target->thread_stat(process->target, process->pid, process->pid, &stat) ||
        stat.flags & THREAD_FORKED_WITHOUT_EXEC)
        return true;
    uint64_t age_ns = clock_ns(CLOCK_BOOTTIME) - stat.start_ns;
    return timespec_to_ns(file->st_ctim) + age_ns >= clock_ns(CLOCK_REALTIME);
}
