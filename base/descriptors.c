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
    int probes[RESERVE], wanted = MIN(RESERVE, descriptor_limit() / 4), count = 0;
    while (count < wanted && (probes[count] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0)
        count++;
    for (int i = 0; i < count; i++)
        close(probes[i]);
    return count < wanted;
}
