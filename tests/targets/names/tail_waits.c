/* Waits that the program's functions reach by tail calls, and functions whose names look like libc's. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>

static sem_t empty;
static pthread_t threads[2];

__attribute__((noinline)) static void shutdown(void)
{
    sem_wait(&empty);
}

static void *pthread_worker(void *unused)
{
    for (;;)
        shutdown();
    return unused;
}

static void handler(int signal)
{
    (void)signal;
    sem_wait(&empty);
}

static void *on_signal(void *unused)
{
    raise(SIGUSR1);
    return unused;
}

int main(void)
{
    signal(SIGUSR1, handler);
    sem_init(&empty, 0, 0);
    pthread_create(&threads[0], NULL, pthread_worker, NULL);
    pthread_create(&threads[1], NULL, on_signal, NULL);
    puts("ready");
    fflush(stdout);
    return pthread_join(threads[0], NULL);
}
