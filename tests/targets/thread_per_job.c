/* Runs one job after another, each in a new thread. A job spends a quarter of its CPU time in parse(), and
 * the rest in render(). The arguments are that time, and a sleep between the two, in microseconds. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long job_us, sleep_us;

static long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noipa)) static void parse(void)
{
    while (cpu_us() < job_us / 4)
        for (volatile int i = 0; i < 5000; i++)
            continue;
}

__attribute__((noipa)) static void render(void)
{
    while (cpu_us() < job_us)
        for (volatile int i = 0; i < 5000; i++)
            continue;
}

static void *run_job(void *unused)
{
    parse();
    if (sleep_us)
        usleep((useconds_t)sleep_us);
    render();
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    job_us = atol(argv[1]);
    sleep_us = atol(argv[2]);
    puts("ready");
    fflush(stdout);
    for (pthread_t thread; pthread_create(&thread, NULL, run_job, NULL) == 0;)
        pthread_join(thread, NULL);
    return 1;
}
