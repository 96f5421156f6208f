/* An OpenMP team in which one thread has all the work, so that the other spins at the barrier. */
#include <omp.h>
#include <stdio.h>

static volatile double sum;

static __attribute__((noinline)) void work(void)
{
    for (int i = 1; i < 2000000; i++)
        sum += 1.0 / i;
}

int main(void)
{
    puts("ready");
    fflush(stdout);
#pragma omp parallel num_threads(2)
    for (;;) {
        if (omp_get_thread_num() == 0)
            work();
#pragma omp barrier
    }
}
