/* A program, and with -DLIBRARY the library in which it waits for ever. Each has one inlined call. */
#include <stdio.h>
#include <unistd.h>

#define INLINED static inline __attribute__((always_inline))

void work(void);
static volatile int sink;

#ifdef LIBRARY

INLINED void inlined_in_library(void)
{
    puts("ready");
    fflush(stdout);
    pause();
    sink++;
}

static __attribute__((noipa)) void hidden(void)
{
    sink++; /* gcc 10 describes no code for an inlined call with which a file begins */
    inlined_in_library();
}

void work(void)
{
    hidden();
    sink++;
}

#else

INLINED void inlined_in_program(void)
{
    work();
    sink++;
}

int main(void)
{
    inlined_in_program();
}

#endif
