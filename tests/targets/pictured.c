/* A bit of everything that a picture shows: work that changes with time, inlined and recursive calls, a
 * thread that naps, one that never runs, and names that look like markup. Any argument moves the work
 * elsewhere. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void churn(void)
{
    for (int i = 0; i < 100000; i++)
        sink = sink * 31 + 7; /* the hot line */
}

OPAQUE static void parse(void)
{
    churn();
}

OPAQUE static void compress(void)
{
    churn();
}

OPAQUE static void descend(int depth)
{
    if (depth > 0)
        descend(depth - 1);
    else
        churn();
    sink++;
}

void markup(void) __asm__("\"</script><img src=x onerror=alert(1)>&amp;]]>'\"");

/* Older assemblers take that name in data, but not in an instruction. */
static void (*volatile call_markup)(void) = markup;

OPAQUE void markup(void)
{
    usleep(3000);
    sink++;
}

static void *work(void *moved)
{
    for (;;) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        if (now.tv_nsec / 125000000 % 2)
            descend(3);
        else if (moved)
            compress();
        else
            parse();
    }
    return NULL;
}

static void *nap(void *unused)
{
    for (;;) {
        call_markup();
        descend(0);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t worker, napper;
    pthread_create(&worker, NULL, work, argc > 1 ? argv : NULL);
    pthread_create(&napper, NULL, nap, NULL);
    pthread_setname_np(worker, "worker");
    pthread_setname_np(napper, "<b>\"&\n\xff</b>");
    puts("ready");
    fflush(stdout);
    return getchar() == EOF ? 0 : 1;
}
