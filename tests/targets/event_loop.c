/* An event loop whose every fourth event blocks it. For each such stall it prints, in seconds, when the event
 * was due, when the loop had got a CPU and began with it, and when it ended. */
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { WAIT_MS = 25 };

static double now_s(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static __attribute__((noipa)) void slow_command(double due_s)
{
    double start_s = now_s();
    usleep(150000);
    printf("due=%.4f start=%.4f end=%.4f\n", due_s, start_s, now_s());
}

int main(void)
{
    setlinebuf(stdout);
    puts("ready");
    for (int event = 1;; event++) {
        double due_s = now_s() + WAIT_MS / 1e3;
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, WAIT_MS) > 0)
            return 0;
        if (event % 4 == 0)
            slow_command(due_s);
    }
}
