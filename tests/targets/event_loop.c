/* An event loop whose every fourth event blocks it. For each such stall it prints when it began and how long
 * it took, in seconds. */
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static double now_s(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static __attribute__((noipa)) void slow_command(void)
{
    double start_s = now_s();
    usleep(150000);
    printf("start=%.4f took=%.4f\n", start_s, now_s() - start_s);
}

int main(void)
{
    setlinebuf(stdout);
    puts("ready");
    for (int event = 1;; event++) {
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 25) > 0)
            return 0;
        if (event % 4 == 0)
            slow_command();
    }
}
