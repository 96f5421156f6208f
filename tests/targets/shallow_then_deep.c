/* Makes system calls for 0.2 s of CPU time, and then computes for twice as long under a large frame. */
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

int main(void)
{
    /* A perf event's copy ends at an untouched page, and a first touch can take a virtual machine long. */
    deep(0);
    puts("ready");
    fflush(stdout);
    while (clock() < CLOCKS_PER_SEC * 2 / 10)
        continue;
    deep(CLOCKS_PER_SEC * 6 / 10);
}
