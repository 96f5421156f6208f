#include "unwind/modules/file_probe.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/scope.h"
#include "base/timed_task.h"

#include <limits.h>

#define TIMEOUT_NS (700 * NS_PER_MS)

struct probe {
    int root_fd;
    char path[PATH_MAX];
};

static void read_start(void *data)
{
    const struct probe *probe = data;
    SCOPED(close_fd) int fd = file_open_regular(probe->root_fd, probe->path);
    (void)!pread(fd, &(char){0}, 1, 0);
}

bool mapped_file_hangs(const struct process_view *view, const struct map_entry *entry, uint32_t key)
{
    if (entry->deleted)
        return false;
    struct probe probe = {.root_fd = view->root_fd};
    snprintf(probe.path, sizeof probe.path, "%s", process_view_path(view, entry->path));
    /* No process has a negative id, so a blocked probe holds up only later ones of the same file. */
    struct timed_task task = {.run = read_start, .pid = INT_MIN + (pid_t)key, .timeout_ns = TIMEOUT_NS};
    return !timed_task_run(&task, &probe, sizeof probe);
}
