/* Scenes for cores. Those that crash do so once a line arrives on standard input, or that ends. */
#include "common.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

static int *volatile bad_pointer = (int *)16;
static void (*volatile no_function)(void);
static volatile int zero;

static KEEP_FRAME void stand_by(void)
{
    rest();
}

static void await_cue(void)
{
    spawn("bystander", stand_by);
    ready();
    getchar();
}

static KEEP_FRAME void store(void)
{
    *bad_pointer = 1; /* line: store */
}

static KEEP_FRAME void post_entry(void)
{
    await_cue();
    store();
    STAY();
}

static void bad_store(void)
{
    pthread_join(spawn("poster", post_entry), NULL);
}

static KEEP_FRAME void bad_call(void)
{
    await_cue();
    no_function(); /* line: call */
    STAY();
}

static KEEP_FRAME void on_fault(int number)
{
    (void)number;
    abort();
}

static void bad_call_with_handler(void)
{
    signal(SIGSEGV, on_fault);
    bad_call();
}

static KEEP_FRAME void recurse(void)
{
    volatile char frame[100] = {0};
    if (!frame[0])
        recurse();
    STAY();
}

static void overflow(void)
{
    await_cue();
    pthread_join(spawn("recurser", recurse), NULL);
}

static void overflow_with_handler(void)
{
    signal(SIGSEGV, on_fault);
    overflow();
}

/* Past the top of the main thread's stack. */
static KEEP_FRAME void overrun(void)
{
    char buffer[16] = {0};
    await_cue();
    for (char *volatile at = buffer;; at++)
        zero = *at; /* line: overrun */
}

static KEEP_FRAME void give_up(void)
{
    await_cue();
    abort(); /* line: abort */
}

static KEEP_FRAME void past_the_end(void)
{
    volatile char *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    await_cue();
    zero = *page; /* line: bus */
}

static KEEP_FRAME void in_vdso(void)
{
    await_cue();
    clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)bad_pointer); /* line: vdso */
    STAY();
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void raised_again(void)
{
    signal(SIGSEGV, raise_again);
    signal(SIGABRT, raise_again);
    if (strcmp(argument, "abort") == 0)
        give_up();
    bad_store();
}

static KEEP_FRAME void write_too_much(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 30, 1 << 30});
    signal(SIGXFSZ, SIG_DFL);
    await_cue();
    zero = (int)pwrite(memfd_create("log", 0), "x", 1, 1 << 30); /* line: limit */
}

static volatile sig_atomic_t is_spinning;

static KEEP_FRAME void spin(void)
{
    for (;;)
        is_spinning = 1;
}

static void watchdog(void)
{
    bool is_busy = strcmp(argument, "busy") == 0;
    pthread_t stuck = is_busy ? 0 : spawn("stuck", stand_by);
    await_cue();
    if (is_busy)
        for (stuck = spawn("stuck", spin); !is_spinning;)
            sched_yield();
    pthread_kill(stuck, SIGABRT);
}

static int pipe_ends[2];

static KEEP_FRAME void fill_pipe(void)
{
    static char bytes[1 << 20];
    zero = (int)write(pipe_ends[1], bytes, sizeof bytes);
}

static void blocked_on_pipes(void)
{
    if (pipe(pipe_ends) < 0)
        abort();
    spawn("writer", fill_pipe);
    await_cue();
}

/* Of `argument` megabytes. */
static void large_heap(void)
{
    size_t size = (size_t)atoi(argument) << 20;
    bad_pointer = memset(malloc(size), 1, size);
    ready();
}

static KEEP_FRAME void compute(void)
{
    struct timespec used = {0};
    while (used.tv_sec == 0 && used.tv_nsec < 300000000) {
        for (int i = 0; i < 1000000; i++)
            STAY();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

static KEEP_FRAME void warm_up(void)
{
    compute();
    STAY();
}

static KEEP_FRAME void last_job(void)
{
    compute();
    store();
    STAY();
}

static void work_then_crash(void)
{
    spawn("bystander", stand_by);
    pthread_join(spawn("early", warm_up), NULL);
    pthread_join(spawn("worker", last_job), NULL);
}

/* Its core takes many ticks to write. */
static void crash_beside_spinner(void)
{
    size_t size = 200 << 20;
    static void *volatile heap;
    heap = memset(malloc(size), 1, size);
    for (spawn("spinner", spin); heap && !is_spinning;)
        sched_yield();
    last_job();
}

/* The main thread does not run again. */
static void outlive_a_thread(void)
{
    spawn("early", warm_up);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"store", bad_store},
        {"call", bad_call},
        {"overflow", overflow},
        {"abort", give_up},
        {"bus", past_the_end},
        {"vdso", in_vdso},
        {"pipes", blocked_on_pipes},
        {"heap", large_heap},
        {"work", work_then_crash},
        {"spinner", crash_beside_spinner},
        {"outlive", outlive_a_thread},
        {"again", raised_again},
        {"limit", write_too_much},
        {"watchdog", watchdog},
        {"handled-overflow", overflow_with_handler},
        {"overrun", overrun},
        {"handled-call", bad_call_with_handler},
        {0},
    };
    return play_scene(scenes, argc, argv);
}
