/* A library for churn.c, built once for each NAME. */
#include <time.h>

static long cpu_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static __attribute__((noipa)) void NAME(int ms)
{
    for (long end_ms = cpu_ms() + ms; cpu_ms() < end_ms;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    nanosleep(&(struct timespec){.tv_nsec = 25000000}, NULL);
}

__attribute__((optimize("no-optimize-sibling-calls"))) void run_plugin(int ms)
{
    NAME(ms);
}
