/* Five pools that wait for work in different places, and a thread that is stuck in a read. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

static sem_t jobs;

#define THREAD(name, wait)                         \
    static void *name(void *unused)                \
    {                                              \
        pthread_setname_np(pthread_self(), #name); \
        while ((wait) < 0)                         \
            continue;                              \
        puts(#name);                               \
        return unused;                             \
    }

THREAD(mailer, sem_wait(&jobs))
THREAD(indexer, sem_wait(&jobs))
THREAD(listener, poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1))
THREAD(timer, (int)sleep(1000))
THREAD(signals, pause())
THREAD(reader, read(STDIN_FILENO, &(char){0}, 1))

int main(void)
{
    void *(*const threads[])(void *) = {mailer, mailer, indexer, listener, timer, signals, reader};
    sem_init(&jobs, 0, 0);
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        pthread_create(&(pthread_t){0}, NULL, threads[i], NULL);
    puts("ready");
    fflush(stdout);
    pause();
}
