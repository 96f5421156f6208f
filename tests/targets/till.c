/* Busy in ring_up() until SIGUSR1, and from then on in count_change(). A second thread stays asleep.
 * With an argument, it deadlocks instead. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile sig_atomic_t closing;

static void start_closing(int signal_number)
{
    closing = signal_number;
}

__attribute__((noipa)) static void ring_up(void)
{
    while (!closing)
        ;
}

__attribute__((noipa)) static void count_change(void)
{
    while (closing)
        ;
}

static void *keep_watch(void *unused)
{
    prctl(PR_SET_NAME, "watchman");
    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
    return unused;
}

int main(int argc, char **argv)
{
    (void)argv;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGUSR1, start_closing);
    pthread_t watchman;
    pthread_create(&watchman, NULL, keep_watch, NULL);
    static pthread_mutex_t drawer = PTHREAD_MUTEX_INITIALIZER;
    while (argc > 1)
        pthread_mutex_lock(&drawer);
    ring_up();
    count_change();
    return 0;
}
