/* A server that is woken tens of thousands of times a second, by a client on another CPU where there is one.
 * At the end, it prints the share of its CPU time that work() took. An argument gives the seconds of work. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { WORK_NS = 10000, CLIENT_NS = 15000, ALL_WORK_NS = 300000000 };

static long now_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Returns the CPU time that it took: a long step between two readings of the clock was a preemption. */
__attribute__((noipa)) static long work(long duration_ns)
{
    long used_ns = 0;
    for (long last_ns = now_ns(CLOCK_MONOTONIC), next_ns; used_ns < duration_ns; last_ns = next_ns) {
        next_ns = now_ns(CLOCK_MONOTONIC);
        used_ns += next_ns - last_ns < WORK_NS ? next_ns - last_ns : 0;
    }
    return used_ns;
}

static void keep_to_cpu(int skipped)
{
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (CPU_ISSET(cpu, &allowed) && skipped-- == 0)
            sched_setaffinity(0, sizeof one, &one);
    }
}

int main(int argc, char **argv)
{
    int requests[2], answers[2];
    char byte = 0;
    if (pipe(requests) != 0 || pipe(answers) != 0)
        return 1;
    if (fork() == 0) {
        close(answers[1]);
        keep_to_cpu(1);
        while (write(requests[1], &byte, 1) == 1 && read(answers[0], &byte, 1) == 1)
            work(CLIENT_NS);
        return 0;
    }
    keep_to_cpu(0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
    long work_ns = 0, all_work_ns = argc > 1 ? atol(argv[1]) * 1000000000 : ALL_WORK_NS;
    while (work_ns < all_work_ns && read(requests[0], &byte, 1) == 1) {
        work_ns += work(WORK_NS);
        if (write(answers[1], &byte, 1) != 1)
            return 1;
    }
    printf("work=%.1f\n", 100.0 * (double)work_ns / (double)now_ns(CLOCK_THREAD_CPUTIME_ID));
}
