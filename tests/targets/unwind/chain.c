/* chain [SHAPE [DEPTH [alone]]]: two threads go through outer, middle and inner. One blocks there and,
 * unless that one is alone, one spins. SHAPE puts something awkward between middle and inner. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef CODE_BUFFER
__asm__(".pushsection .code_buffer, \"awx\", @nobits; .zero 64; .popsection");
#endif

#ifdef __clang__
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noipa))
#endif
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

enum { STACK_BYTES = 1 << 18 };

static volatile int sink, forever = 1;
static int arrived, depth;
static __thread int spins;

static void arrive(void)
{
    if (__atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST) == 2)
        USE(write(1, "ready\n", 6));
}

SEPARATE void spin(void)
{
    while (forever)
        sink++;
}

SEPARATE void block(void)
{
    char byte;
    while (forever)
        USE(read(0, &byte, 1));
}

SEPARATE void inner(void)
{
    arrive();
    if (spins)
        spin();
    else
        block();
    sink++;
}

SEPARATE void second_handler(int number)
{
    inner();
    sink += number;
}

SEPARATE void first_handler(int number)
{
    raise(SIGUSR2);
    sink += number;
}

SEPARATE void signals(void)
{
    sigaltstack(&(stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = first_handler}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = second_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    sink++;
}

SEPARATE void coroutine(void)
{
#ifdef __GLIBC__
    ucontext_t ours, theirs;
    getcontext(&theirs);
    theirs.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    makecontext(&theirs, inner, 0);
    swapcontext(&ours, &theirs);
#endif
}

SEPARATE void descend(int left)
{
    if (left > 1)
        descend(left - 1);
    else
        inner();
    sink++;
}

SEPARATE void deep(void)
{
    descend(depth);
    sink++;
}

SEPARATE void large(void)
{
    char memory[3 << 20];
    USE(memory);
    inner();
    sink++;
}

SEPARATE void decoy(int left)
{
    if (left > 0)
        decoy(left - 1);
    sink++;
}

SEPARATE void fixed_buffer(void)
{
    char uninitialised[4096];
    USE(uninitialised);
    inner();
    sink++;
}

/* The frame's size is not fixed, and old frames lie in it. */
SEPARATE void variable_buffer(void)
{
    char byte;
    USE(alloca(depth));
    arrive();
    while (forever)
        USE(spins ? sink++ : read(0, &byte, 1));
}

SEPARATE void stale(void)
{
    decoy(200);
    if (depth)
        variable_buffer();
    else
        fixed_buffer();
    sink++;
}

/* The shapes below need frame pointers, and damage their own frame. */
SEPARATE void looping(void)
{
    void *volatile *frame = __builtin_frame_address(0);
    *(void **)frame[0] = (void *)frame;
    inner();
    sink++;
}

SEPARATE void smashed(void)
{
    void *volatile *frame = __builtin_frame_address(0);
    void *addresses[] = {NULL, (void *)0x4141414141414141, (void *)frame, (char *)decoy + 1};
    frame[1] = addresses[depth];
    inner();
    sink++;
}

static void (*shape)(void) = inner;

SEPARATE void middle(void)
{
    shape();
    sink++;
}

SEPARATE void outer(void)
{
    middle();
    sink++;
}

SEPARATE void *worker(void *unused)
{
    spins = 1;
    outer();
    sink++;
    return unused;
}

int main(int argc, char **argv)
{
#define CHOOSE(name) shape = argc > 1 && strcmp(argv[1], #name) == 0 ? name : shape
    CHOOSE(signals);
    CHOOSE(coroutine);
    CHOOSE(deep);
    CHOOSE(large);
    CHOOSE(stale);
    CHOOSE(looping);
    CHOOSE(smashed);
    depth = argc > 2 ? atoi(argv[2]) : 0;
    pthread_t thread;
    if (argc > 3)
        arrive();
    else
        pthread_create(&thread, NULL, worker, NULL);
    outer();
    return sink;
}
