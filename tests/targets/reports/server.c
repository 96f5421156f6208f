/* server IDLE_THREADS [spin|names]: one busy thread among idle ones, until its input ends.
 * spin: the busy thread waits for a spin lock. names: functions and threads have names that trip parsers. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t started;
static pthread_spinlock_t held;
static volatile unsigned long sink;

static KEPT void take_job(void)
{
    pthread_mutex_lock(&mutex);
    for (;;)
        pthread_cond_wait(&never, &mutex);
}

static KEPT void *pool_worker(void *name)
{
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&started);
    take_job();
    return NULL;
}

static KEPT void crunch(int depth)
{
    if (depth > 0)
        crunch(depth - 1);
    for (int i = 0; depth == 0 && i < 1000000; i++)
        sink++;
    sink++;
}

static KEPT void *busy_worker(void *spin)
{
    pthread_setname_np(pthread_self(), "busy");
    if (spin)
        pthread_spin_lock(&held);
    for (;;)
        crunch(20);
    return NULL;
}

int main(int argc, char **argv)
{
    static char *const awkward[] = {"a;b",  "two\nlines",  "worker 12", "bad\xff\xfe",
                                    "=1+1", "\033[31mred", "&amp\""};
    const char *mode = argc > 2 ? argv[2] : "";
    int idle = argc > 1 ? atoi(argv[1]) : 0;
    pthread_t thread;
    pthread_barrier_init(&started, NULL, (unsigned)idle + 1);
    pthread_spin_init(&held, 0);
    pthread_spin_lock(&held);
    for (int i = 0; i < idle; i++)
        pthread_create(&thread, NULL, pool_worker, strcmp(mode, "names") == 0 ? awkward[i % 7] : "pool");
    pthread_barrier_wait(&started);
    pthread_create(&thread, NULL, busy_worker, strcmp(mode, "spin") == 0 ? &thread : NULL);
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
