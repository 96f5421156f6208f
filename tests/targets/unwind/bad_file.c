/* Preloaded into stakeout, it makes reading one file's code or tables go wrong, in the sampler and its
 * children. BAD_FILE is the file's path. BAD_READ is "crash", "hang", "hang at once" for its header too, or
 * "slow", which happens only once. */
#define _GNU_SOURCE
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HEADER_BYTES = 4096 };

static bool is_bad(int fd, off_t offset)
{
    char name[16], link[32], path[PATH_MAX] = "";
    prctl(PR_GET_NAME, name);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    bool from_start = strcmp(getenv("BAD_READ"), "hang at once") == 0;
    return (from_start || offset >= HEADER_BYTES) && strncmp(name, "stake-", 6) == 0 &&
           readlink(link, path, sizeof path - 1) > 0 && strcmp(path, getenv("BAD_FILE")) == 0;
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    static bool was_slow;
    if (!was_slow && is_bad(fd, offset)) {
        if (strcmp(getenv("BAD_READ"), "crash") == 0)
            raise(SIGSEGV);
        while (strncmp(getenv("BAD_READ"), "hang", 4) == 0)
            pause();
        usleep(1200000);
        was_slow = true;
    }
    return syscall(SYS_pread64, fd, buffer, size, offset);
}

ssize_t pread64(int fd, void *buffer, size_t size, off64_t offset) __attribute__((alias("pread")));
