/* A target whose events are known. It says "ready", and waits for a line or the end of its input. Then:
 *
 *   counted phases ROUNDS    in each, 300 page faults in many(), 100 in few(), nap() and 0.3 ms of compute()
 *   counted paced MICROS     for 3 s of CPU time, many() and few() once in every so many microseconds of it
 *   counted threads COUNT    so many threads, one after another, each with 300 faults
 *   counted children COUNT   the same with processes
 *   counted exec ROUNDS      a thread calls exec, and the new program does the phases
 *   counted writes SECONDS   writes to /dev/null what it reads from /dev/urandom
 *   counted crowd COUNT      so many threads compute for ever, at a low priority
 *   counted halves COUNT     so many threads, one after another, each 3 ms in early() and then 3 ms in late()
 *   counted pool COUNT       so many threads rest for ever, and a last one computes
 *
 * At the end it prints the faults and context switches of that, its children's too, and waits for the end of
 * its input.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

static volatile int sink;

static inline __attribute__((always_inline)) void fault(size_t pages)
{
    size_t page = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < pages; i++)
        memory[i * page] = 1;
    munmap((void *)memory, pages * page);
    sink++;
}

SEPARATE static void *many(void *unused)
{
    fault(300);
    return unused;
}

SEPARATE static void few(void)
{
    fault(100);
}

SEPARATE static void nap(void)
{
    sink += usleep(200);
}

SEPARATE static void compute(void)
{
    for (int i = 0; i < 300000; i++)
        sink++;
}

SEPARATE static void phases(int rounds)
{
    for (int i = 0; i < rounds; i++) {
        many(NULL);
        few();
        nap();
        compute();
    }
}

SEPARATE static void writes(int seconds)
{
    static char block[1 << 16];
    int from = open("/dev/urandom", O_RDONLY), to = open("/dev/null", O_WRONLY);
    while (clock() < seconds * CLOCKS_PER_SEC && read(from, block, sizeof block) > 0)
        sink += (int)write(to, block, sizeof block);
}

static void *become_phases(void *rounds)
{
    execl("/proc/self/exe", "counted", "phases", rounds, "at once", NULL);
    abort();
}

static void *compute_for_ever(void *niceness)
{
    for (sink = nice(atoi(niceness));;)
        compute();
    return NULL;
}

SEPARATE static void compute_until(long thread_us)
{
    struct timespec used;
    while (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0 &&
           used.tv_sec * 1000000 + used.tv_nsec / 1000 < thread_us)
        for (int i = 0; i < 20000; i++)
            sink++;
}

static void paced(long round_us)
{
    for (long end_us = round_us; end_us < 3000000; end_us += round_us) {
        many(NULL);
        few();
        compute_until(end_us);
    }
}

SEPARATE static void early(void)
{
    compute_until(3000);
    sink++;
}

SEPARATE static void late(void)
{
    compute_until(6000);
    sink++;
}

static void *halves(void *unused)
{
    early();
    late();
    return unused;
}

static void *rest_for_ever(void *unused)
{
    pause();
    return unused;
}

static void work(const char *mode, char *amount)
{
    pthread_t thread;
    int count = atoi(amount);
    if (strcmp(mode, "phases") == 0)
        phases(count);
    if (strcmp(mode, "paced") == 0)
        paced(count);
    if (strcmp(mode, "writes") == 0)
        writes(count);
    if (strcmp(mode, "exec") == 0 && pthread_create(&thread, NULL, become_phases, amount) == 0)
        pthread_join(thread, NULL);
    for (int i = 0; i < count; i++) {
        if (strcmp(mode, "threads") == 0 && pthread_create(&thread, NULL, many, NULL) == 0)
            pthread_join(thread, NULL);
        if (strcmp(mode, "halves") == 0 && pthread_create(&thread, NULL, halves, NULL) == 0)
            pthread_join(thread, NULL);
        if (strcmp(mode, "crowd") == 0)
            pthread_create(&thread, NULL, compute_for_ever, "19");
        if (strcmp(mode, "pool") == 0)
            pthread_create(&thread, NULL, rest_for_ever, NULL);
        if (strcmp(mode, "children") == 0 && fork() == 0)
            _exit(many(NULL) != NULL);
        if (strcmp(mode, "children") == 0)
            wait(NULL);
    }
    if (strcmp(mode, "pool") == 0)
        pthread_create(&thread, NULL, compute_for_ever, "0");
}

struct events {
    long faults, switches;
};

static struct events events_so_far(void)
{
    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    return (struct events){own.ru_minflt + own.ru_majflt + children.ru_minflt + children.ru_majflt,
                           own.ru_nvcsw + own.ru_nivcsw + children.ru_nvcsw + children.ru_nivcsw};
}

int main(int argc, char **argv)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 3) {
        puts("ready");
        getchar();
    }
    struct events before = events_so_far();
    work(argv[1], argv[2]);
    struct events after = events_so_far();
    printf("faults=%ld switches=%ld\n", after.faults - before.faults, after.switches - before.switches);
    while (getchar() != EOF)
        continue;
}
