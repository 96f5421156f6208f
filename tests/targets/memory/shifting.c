/* One thread whose stack is not where it was.
 *
 *   shifting signal      Runs through thousands of instructions, in a handler on a signal stack.
 *   shifting shrinking   Runs deep down until its first line of input, then in shallow coroutines.
 *   shifting vfork PROGRAM ARGUMENT...   Has a child of vfork spin until there is input, and then
 *                        become that program.
 */
#define _GNU_SOURCE
#include "stacks.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { DEEP_BYTES = 2 << 20, HEAP_BYTES = 16 << 20, COROUTINES = 4, COROUTINE_BYTES = 16 << 10 };

static ucontext_t scheduler, coroutines[COROUTINES];

static void ready(void)
{
    puts("ready");
    fflush(stdout);
}

/* Nearly every sample finds it at an address that no walk has met. */
FRAME static void wander(void)
{
    for (;;)
#ifdef __aarch64__
        __asm__ volatile(".rept 20000; mul x0, x0, x0; .endr" : : : "x0");
#else
        __asm__ volatile(".rept 20000; imul %%rax, %%rax; .endr" : : : "rax");
#endif
}

FRAME static void handler(int number)
{
    ready();
    wander();
    sink += number;
}

FRAME static void interrupted(void)
{
    sigaltstack(&(stack_t){malloc(STACK_BYTES), 0, STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    sink++;
}

FRAME static void work(void)
{
    for (int i = 0; i < 100000; i++)
        sink++;
}

static inline __attribute__((always_inline)) void work_until_input(void)
{
    ready();
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) == 0)
        work();
    sink = (int)read(STDIN_FILENO, &(char){0}, 1);
}

FRAME static void deep(void)
{
    volatile char touched[DEEP_BYTES];
    for (size_t i = 0; i < sizeof touched; i += PAGE)
        touched[i] = 1;
    work_until_input();
}

FRAME static void coroutine(int number)
{
    for (;; swapcontext(&coroutines[number], &scheduler))
        work();
}

/* All the heap is resident, so only a copy's own size ends it. */
FRAME static void run_coroutines(void)
{
    char *heap = memset(malloc(HEAP_BYTES), 1, HEAP_BYTES);
    for (int i = 0; i < COROUTINES; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = (stack_t){heap + (long)i * DEEP_BYTES, 0, COROUTINE_BYTES};
        makecontext(&coroutines[i], (void (*)(void))coroutine, 1, i);
    }
    for (volatile int i = 0;; i = (i + 1) % COROUTINES)
        swapcontext(&scheduler, &coroutines[i]);
}

FRAME static void before_exec(char **command)
{
    work_until_input();
    execv(command[0], command);
    _exit(1);
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        if (vfork() == 0)          /* NOLINT(clang-analyzer-security.insecureAPI.vfork): it is the subject */
            before_exec(argv + 2); /* NOLINT(clang-analyzer-unix.Vfork) */
        block();
    } else if (argc == 2 && strcmp(argv[1], "signal") == 0) {
        interrupted();
    } else {
        deep();
        run_coroutines();
    }
    return sink;
}
