/* The yardstick for watching idle threads: reads each one's schedstat once per tick, and nothing else.
 *
 *   read_schedstats PID HZ
 *
 * It prints "ready", and goes on until the process has gone.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return fputs("usage: read_schedstats PID HZ\n", stderr), 2;
    char text[128];
    glob_t files;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    snprintf(text, sizeof text, "/proc/%d/task/*/schedstat", atoi(argv[1]));
    if (glob(text, 0, NULL, &files))
        return 1;
    int *fds = calloc(files.gl_pathc, sizeof *fds), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        fds[i] = open(files.gl_pathv[i], O_RDONLY);
    struct timespec period = {.tv_nsec = 999999999 / atol(argv[2])};
    timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    puts("ready");
    fflush(stdout);
    while (read(timer, text, sizeof text) > 0)
        for (size_t i = 0; i < files.gl_pathc; i++)
            if (pread(fds[i], text, sizeof text, 0) < 0)
                return 0;
}
