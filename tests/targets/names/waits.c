/* One thread in each kind of wait, in a function that is named after it. The last waits in a signal handler.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define WAITER(name, call)          \
    static void *name(void *unused) \
    {                               \
        for (;;)                    \
            call;                   \
        return unused;              \
    }

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static sem_t empty;
static pthread_t threads[6];

WAITER(on_mutex, pthread_mutex_lock(&held))
WAITER(on_condition, (pthread_mutex_lock(&guard), pthread_cond_wait(&never, &guard)))
WAITER(on_rwlock, pthread_rwlock_rdlock(&written))
WAITER(on_semaphore, sem_wait(&empty))
WAITER(on_thread, pthread_join(threads[0], NULL))
WAITER(on_signal, raise(SIGUSR1))

static void handler(int signal)
{
    (void)signal;
    for (;;)
        pause();
}

int main(void)
{
    void *(*const waiters[])(void *) = {on_mutex,     on_condition, on_rwlock,
                                        on_semaphore, on_thread,    on_signal};
    signal(SIGUSR1, handler);
    sem_init(&empty, 0, 0);
    pthread_mutex_lock(&held);
    pthread_rwlock_wrlock(&written);
    for (int i = 0; i < 6; i++)
        pthread_create(&threads[i], NULL, waiters[i], NULL);
    puts("ready");
    fflush(stdout);
    char byte;
    return read(0, &byte, 1) < 0;
}
