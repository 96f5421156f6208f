#include "base/descriptors.h"

#include "base/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

enum { RESERVE = 32 };

int descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur, INT_MAX);
}

bool descriptors_are_short(void)
{
    /* Probes one descriptor at a time, since holding them all could leave another thread with none. */
    for (int left = MIN(RESERVE, descriptor_limit() / 4), fd = -1; left > 0; left--) {
        fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, fd + 1);
        if (fd < 0)
            return true;
        close(fd);
    }
    return false;
}
