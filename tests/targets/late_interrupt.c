/* Preloaded into stakeout. Between seizing the thread LATE_TID and interrupting it, the sampler waits until
 * that thread has blocked in sendfile(), as it might on losing its CPU there. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_in_sendfile(pid_t tid)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/syscall", tid);
    int fd = open(text, O_RDONLY);
    bool has_ended = read(fd, text, sizeof text - 1) <= 0;
    close(fd);
    return has_ended || atoi(text) == SYS_sendfile;
}

long ptrace(enum __ptrace_request request, ...)
{
    static bool is_done;
    va_list arguments;
    va_start(arguments, request);
    pid_t tid = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *), *data = va_arg(arguments, void *);
    va_end(arguments);
    if (!is_done && request == PTRACE_INTERRUPT && tid == atoi(getenv("LATE_TID"))) {
        is_done = true;
        while (!is_in_sendfile(tid))
            usleep(1000);
    }
    return ((__typeof__(&ptrace))dlsym(RTLD_NEXT, "ptrace"))(request, tid, address, data);
}
