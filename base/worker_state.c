#include "base/worker_state.h"

#include "base/scope.h"

#include <fcntl.h>
#include <string.h>

char worker_state_letter(pid_t tid)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/task/%d/stat", tid, tid);
    SCOPED(close_fd) int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text);
    const char *name_end = size > 2 ? memrchr(text, ')', (size_t)size - 2) : NULL;
    if (!name_end)
        return 0;
    return name_end[2];
}
