/* What `make demo` profiles: one thread that computes, and one that mostly waits. It ends after a minute. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PRICE_COUNT = 20000, LIFETIME_S = 60 };

static int compare_prices(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

__attribute__((noinline)) static void parse_prices(int *prices)
{
    for (int i = 0; i < PRICE_COUNT; i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", rand() % 100000);
        prices[i] = (int)strtol(text, NULL, 10);
    }
}

__attribute__((noinline)) static void sort_prices(int *prices)
{
    qsort(prices, PRICE_COUNT, sizeof *prices, compare_prices);
}

static void *flush_log(void *unused)
{
    prctl(PR_SET_NAME, "logger");
    for (;;)
        pause();
    return unused;
}

int main(void)
{
    static int prices[PRICE_COUNT];
    /* Under Yama, only an ancestor could attach otherwise. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    alarm(LIFETIME_S);
    pthread_t logger;
    pthread_create(&logger, NULL, flush_log, NULL);
    for (;;) {
        parse_prices(prices);
        sort_prices(prices);
        usleep(1000);
    }
}
