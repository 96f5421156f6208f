/* Makes system calls for 0.2 s of CPU time, and then computes for 1.2 s under a large frame. In between it
 * prints its CPU time. With an argument, the calls go on until SIGUSR1. */
#include <signal.h>
#include <stdio.h>
#include <time.h>

#ifndef FRAME_BYTES
#define FRAME_BYTES 100000
#endif

__attribute__((noipa)) static void deep(clock_t until)
{
    volatile char frame[FRAME_BYTES];
    do {
        for (size_t i = 0; i < sizeof frame; i++)
            frame[i] = 1;
    } while (clock() < until);
}

static volatile sig_atomic_t is_told;

static void tell(int number)
{
    is_told = number;
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, tell);
    /* A perf event's copy ends at an untouched page, and a first touch can take a virtual machine long. */
    deep(0);
    puts("ready");
    fflush(stdout);
    clock_t used;
    while ((used = clock()) < CLOCKS_PER_SEC * 2 / 10 || (argc > 1 && !is_told))
        continue;
    printf("%f\n", (double)used / CLOCKS_PER_SEC);
    fflush(stdout);
    deep(used + CLOCKS_PER_SEC * 12 / 10);
}
