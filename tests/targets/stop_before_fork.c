/* Preloaded into stakeout: it stops just before it starts its sampler, with its outputs checked and not yet
 * written. */
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

static void stop_once(void)
{
    static bool has_stopped;
    if (!has_stopped)
        raise(SIGSTOP);
    has_stopped = true;
}

__attribute__((constructor)) static void install(void)
{
    pthread_atfork(stop_once, NULL, NULL);
}
