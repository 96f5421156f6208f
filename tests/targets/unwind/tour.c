/* Passes once through every awkward kind of code, between two traps if given an argument. */
#include "trap.h"

#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))
#ifndef CLOCK
#define CLOCK CLOCK_MONOTONIC
#endif

static volatile int sink = 3;
static char alternate_stack[1 << 16];

SEPARATE void leaf(void *memory)
{
    __asm__ volatile("" : : "r"(memory) : "memory");
    sink++;
}

SEPARATE void variable_frame(int size)
{
    leaf(alloca(size));
    sink++;
}

SEPARATE void realigned_frame(void)
{
    _Alignas(128) char block[128];
    leaf(block);
    sink++;
}

SEPARATE void large_frame(void)
{
    char block[20000];
    leaf(block);
    sink++;
}

SEPARATE long many_arguments(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
    leaf(&i);
    return a + b + c + d + e + f + g + h + i;
}

SEPARATE void with_switch(int which)
{
    char text[40];
    switch (which) {
    case 0:
        variable_frame(sink + 100);
        break;
    case 1:
        realigned_frame();
        break;
    case 2:
        large_frame();
        break;
    case 3:
        sink = many_arguments(sink, 2, 3, 4, 5, 6, sink, sink, sink) & 7;
        break;
    case 4:
        sink += snprintf(text, sizeof text, "%d %s %g", sink, "x", 1.5);
        break;
    case 5:
        clock_gettime(CLOCK, &(struct timespec){0});
        break;
    default:
        if (sink < 0)
            abort();
    }
    leaf(text);
}

/* As in libgcrypt, its table goes back from an expression to sp in a way that libdw refuses. */
void odd_table(void);
__asm__(".pushsection .text\n"
        ".type odd_table, @function\n"
        "odd_table:\n"
        "  .cfi_startproc\n"
        "  nop\n"
/* DW_CFA_def_cfa_expression, 2 bytes: sp, and the size of a return address on the stack */
#ifdef __aarch64__
        "  .cfi_escape 0x0f, 2, 0x8f, 0\n"
        "  nop\n"
        "  .cfi_def_cfa_register sp\n"
#else
        "  .cfi_escape 0x0f, 2, 0x77, 8\n"
        "  nop\n"
        "  .cfi_def_cfa_register %rsp\n"
#endif
        "  ret\n"
        "  .cfi_endproc\n"
        ".size odd_table, . - odd_table\n"
        ".popsection\n");

SEPARATE int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

SEPARATE void inner_handler(int number)
{
    leaf(&number);
}

SEPARATE void outer_handler(int number)
{
    kill(getpid(), SIGUSR2);
    leaf(&number);
}

SEPARATE _Noreturn void never_returns(int marked)
{
    leaf(&marked);
    if (marked)
        TRAP();
    exit(0);
}

int main(int argc, char **argv)
{
    sigaltstack(&(stack_t){.ss_sp = alternate_stack, .ss_size = sizeof alternate_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler, .sa_flags = SA_ONSTACK}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler}, NULL);
    kill(getpid(), 0);
    if (argv[1])
        TRAP();
    for (int which = 0; which < 7; which++)
        with_switch(which);
    odd_table();
    qsort((int[]){3, 1, 2}, 3, sizeof(int), compare);
    kill(getpid(), SIGUSR2);
    kill(getpid(), SIGUSR1);
    never_returns(argc > 1);
}
