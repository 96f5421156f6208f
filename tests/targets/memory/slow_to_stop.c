/* The main thread spins. Another spends its time in calls that no stop can interrupt. */
#define _GNU_SOURCE
#include "stacks.h"

#include <stdio.h>
#include <sys/mman.h>

enum { REGION_BYTES = 128 << 20 };

FRAME static void populate(void)
{
    for (;;)
        munmap(mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                    -1, 0),
               REGION_BYTES);
}

int main(void)
{
    sem_init(&arrived, 0, 0);
    start_on(NULL, worker, populate);
    puts("ready");
    fflush(stdout);
    spin();
}
