/* Preloaded into stakeout, it writes the nanoseconds from the first change of a thread's registers to each
 * later one into the file REPAIR_TIMES. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>
#include <time.h>

enum { SETREGS = 13 };

long ptrace(int request, pid_t tid, void *address, void *data)
{
    static long (*real)(int, pid_t, void *, void *);
    static struct timespec first;
    struct timespec now;
    if (!real)
        real = dlsym(RTLD_NEXT, "ptrace");
    long result = real(request, tid, address, data);
    if (request != SETREGS)
        return result;
    clock_gettime(CLOCK_MONOTONIC, &now);
    /* Nothing is written until the second change has put the registers back. */
    FILE *log = first.tv_sec ? fopen(getenv("REPAIR_TIMES"), "a") : NULL;
    if (log) {
        fprintf(log, "%ld\n", (now.tv_sec - first.tv_sec) * 1000000000 + now.tv_nsec - first.tv_nsec);
        fclose(log);
    }
    first = first.tv_sec ? first : now;
    return result;
}
