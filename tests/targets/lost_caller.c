/* Spins with a return address that leads nowhere, beside twenty idle threads. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *rest(void *unused)
{
    pause();
    return unused;
}

static __attribute__((noipa, optimize("no-omit-frame-pointer"))) void spin(void)
{
    void *volatile *frame = __builtin_frame_address(0);
    frame[0] = frame[1] = (void *)8;
    puts("ready");
    fflush(stdout);
    for (;;)
        __asm__ volatile("");
}

int main(void)
{
    alarm(60);
    pthread_t thread;
    for (int i = 0; i < 20; i++)
        pthread_create(&thread, NULL, rest, NULL);
    spin();
}
