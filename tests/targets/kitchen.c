/* Known lines and calls, for annotated source and disassembly. One thread cooks, and one waits for ever. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static volatile unsigned long pot;

static inline __attribute__((always_inline)) void stir(int rounds)
{
    /* On one line, so that it is the hottest on any processor. */
    // clang-format off
    for (int i = 0; i < rounds; i++) pot = pot * 31 + 7; /* stirring */
    // clang-format on
}

static __attribute__((noipa)) void chop(int rounds)
{
    for (int i = 0; i < rounds; i++)
        pot = pot * 17 + 3; /* chopping */
}

static __attribute__((noipa)) void peel(int layers)
{
    if (layers > 0)
        peel(layers - 1);
    for (int i = 0; i < 5000; i++)
        pot = pot * 13 + 1; /* peeling */
}

static __attribute__((noipa)) void cook(void (*prepare)(int))
{
    stir(60000); /* inlined call */
    chop(20000); /* direct call */
    prepare(3);  /* indirect call */
    if (pot == 1)
        puts("=1+1 \033[2J"); /* library call */
}

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

int main(void)
{
    pthread_t waiter;
    pthread_create(&waiter, NULL, wait_for_ever, NULL);
    puts("ready");
    fflush(stdout);
    for (;;)
        cook(peel);
}
