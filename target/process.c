#include "target/process.h"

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
