/* Preloaded into stakeout, it makes reading one file's code or tables go wrong, in the sampler and its
 * children. BAD_FILE is the file's path. BAD_READ is "crash", "hang", "hang at once" for its header too,
 * "slow", which happens only once, or "loop", which tells of each start in BAD_LOG. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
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
           strcmp(name, "stake-names") != 0 && readlink(link, path, sizeof path - 1) > 0 &&
           strcmp(path, getenv("BAD_FILE")) == 0;
}

static void loop(void)
{
    dprintf(open(getenv("BAD_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0600), "%d\n", getpid());
    for (;;)
        sched_yield();
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    static bool was_slow;
    if (!was_slow && is_bad(fd, offset)) {
        if (strcmp(getenv("BAD_READ"), "crash") == 0)
            raise(SIGSEGV);
        if (strcmp(getenv("BAD_READ"), "loop") == 0)
            loop();
        while (strncmp(getenv("BAD_READ"), "hang", 4) == 0)
            pause();
        usleep(1200000);
        was_slow = true;
    }
    return syscall(SYS_pread64, fd, buffer, size, offset);
}

ssize_t pread64(int fd, void *buffer, size_t size, off64_t offset) __attribute__((alias("pread")));
