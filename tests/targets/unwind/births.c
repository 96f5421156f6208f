/* Starts and joins threads for ever. */
#include <pthread.h>
#include <unistd.h>

static void *newborn(void *unused)
{
    return unused;
}

int main(void)
{
    if (write(1, "ready\n", 6) < 0)
        return 1;
    for (;;) {
        pthread_t thread;
        pthread_create(&thread, NULL, newborn, NULL);
        pthread_join(thread, NULL);
    }
}
