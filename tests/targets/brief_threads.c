/* Spends 0.2 s in its own code and says "ready". After a line of input, or at the input's end, it spends 0.8
 * s in the kernel, in threads that each live for a millisecond. Then it prints the system time of that. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static double cpu_s(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double seconds_between(struct timeval from, struct timeval to)
{
    return (double)(to.tv_sec - from.tv_sec) + (double)(to.tv_usec - from.tv_usec) / 1e6;
}

static void *read_zeros(void *fd)
{
    static char buffer[1 << 18];
    while (read(*(int *)fd, buffer, sizeof buffer) > 0 && cpu_s(CLOCK_THREAD_CPUTIME_ID) < 0.001)
        continue;
    return NULL;
}

int main(void)
{
    while (cpu_s(CLOCK_PROCESS_CPUTIME_ID) < 0.2)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    puts("ready");
    fflush(stdout);
    getchar();
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    int fd = open("/dev/zero", O_RDONLY);
    for (pthread_t thread; cpu_s(CLOCK_PROCESS_CPUTIME_ID) < 1;)
        if (pthread_create(&thread, NULL, read_zeros, &fd) == 0)
            pthread_join(thread, NULL);
    getrusage(RUSAGE_SELF, &after);
    printf("%f\n", seconds_between(before.ru_stime, after.ru_stime));
    fflush(stdout);
    getchar();
}
