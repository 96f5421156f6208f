/* Programs that a careless stop would kill, hang or mislead, and ones whose time is easy to misattribute.
 *
 *   touchy SCENE SECONDS
 *
 * It prints "ready", plays the scene, and exits with 0 if nothing was amiss.
 */
#define _GNU_SOURCE
#include "small_ring.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

enum { EXIT_UNSUPPORTED = 77 };

static double end_s;

static double seconds_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int goes_on(void)
{
    return seconds_on(CLOCK_MONOTONIC) < end_s;
}

FRAME static void work(double cpu_s)
{
    for (double until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + cpu_s;
         seconds_on(CLOCK_THREAD_CPUTIME_ID) < until;)
        for (volatile int i = 0; i < 5000; i++)
            ;
}

static pthread_t spawn(void *(*body)(void *))
{
    pthread_t thread;
    assert(pthread_create(&thread, NULL, body, NULL) == 0);
    return thread;
}

/* A sandbox that does not expect restart_syscall(). */
static void install_filter(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
}

static void filtered_futex(void)
{
    install_filter();
    for (struct timespec until; goes_on();) {
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += 250000000;
        until = (struct timespec){until.tv_sec + until.tv_nsec / 1000000000, until.tv_nsec % 1000000000};
        long result =
            syscall(SYS_futex, &(int){0}, FUTEX_WAIT_BITSET_PRIVATE, 0, &until, NULL, FUTEX_BITSET_MATCH_ANY);
        assert(result < 0 && errno == ETIMEDOUT);
    }
}

static void filtered(void)
{
    install_filter();
    /* Many sleeps begin at every moment, so that stops meet some on their way in. */
    prctl(PR_SET_TIMERSLACK, 1);
    while (goes_on())
        assert(usleep(10) == 0);
}

/* The kernel does these reads in a thread of the process's, which a stop would cut short. */
static void ring_worker(void)
{
    static char buffer[1 << 20];
    struct ring ring;
    struct io_uring_sqe read = {
        .opcode = IORING_OP_READ, .flags = IOSQE_ASYNC, .addr = (size_t)buffer, .len = sizeof buffer};
    read.fd = open("/dev/urandom", O_RDONLY);
    if (!ring_open(&ring))
        exit(EXIT_UNSUPPORTED);
    while (goes_on()) {
        assert(ring_submit_and_wait(&ring, read) == 1);
        assert(ring_take_result(&ring) == sizeof buffer);
    }
}

static void *yield_for_ever(void *unused)
{
    for (;;)
        sched_yield();
    return unused;
}

/* The exec must kill, and wait for, threads that a tracer is in the middle of seizing. */
static void crowded_exec(void)
{
    char left[32];
    for (int i = 0; i < 12; i++)
        spawn(yield_for_ever);
    usleep(8000);
    snprintf(left, sizeof left, "%f", end_s - seconds_on(CLOCK_MONOTONIC));
    if (goes_on())
        execl("/proc/self/exe", "touchy", "crowded_exec", left, NULL);
}

static void work_then_sleep(void)
{
    work(0.1);
    while (goes_on())
        usleep((useconds_t)((end_s - seconds_on(CLOCK_MONOTONIC)) * 1e6) + 1);
}

static void *timer(void *unused)
{
    for (;;)
        usleep(100000);
    return unused;
}

static void work_beside_timer(void)
{
    spawn(timer);
    while (goes_on())
        work(0.001);
}

FRAME static void *brief_life(void *unused)
{
    usleep(15000);
    return unused;
}

static void churn(void)
{
    enum { BATCH = 100 };
    while (goes_on()) {
        pthread_t threads[BATCH];
        for (int i = 0; i < BATCH; i++)
            threads[i] = spawn(brief_life);
        usleep(20000);
        for (int i = 0; i < BATCH; i++)
            pthread_join(threads[i], NULL);
    }
}

static void *spin(void *unused)
{
    while (goes_on())
        ;
    return unused;
}

/* Each of its threads spends most of its time waiting for the one CPU. */
static void crowded_cpu(void)
{
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    assert(sched_setaffinity(0, sizeof one, &one) == 0);
    for (int i = 0; i < 7; i++)
        spawn(spin);
    spin(NULL);
}

/* Nearly every stop cuts one of these reads. From a byte of input to the input's end, it counts those. */
static void long_reads(void)
{
    static char buffer[4 << 20];
    int zero = open("/dev/zero", O_RDONLY), cut = 0;
    getchar();
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) <= 0)
        cut += read(zero, buffer, sizeof buffer) != sizeof buffer;
    printf("cut=%d\n", cut);
}

enum { LAZY_BYTES = 64 << 12 };
static char *lazy;

static void *fault_for_ever(void *unused)
{
    for (;; madvise(lazy, LAZY_BYTES, MADV_DONTNEED))
        for (volatile char *page = lazy; page < lazy + LAZY_BYTES; page += getpagesize())
            *page = 1;
    return unused;
}

/* From the first byte of input on, a handler that fails if poll() reports a fault that read() then lacks. */
static void polled_faults(void)
{
    struct pollfd faults = {(int)syscall(SYS_userfaultfd, O_NONBLOCK), POLLIN};
    struct uffd_msg message;
    if (faults.fd < 0 || ioctl(faults.fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}))
        exit(EXIT_UNSUPPORTED);
    lazy = mmap(NULL, LAZY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ioctl(faults.fd, UFFDIO_REGISTER,
          &(struct uffdio_register){{(size_t)lazy, LAZY_BYTES}, UFFDIO_REGISTER_MODE_MISSING});
    spawn(fault_for_ever);
    getchar();
    for (;;) {
        assert(poll(&faults, 1, -1) == 1 && read(faults.fd, &message, sizeof message) == sizeof message);
        ioctl(faults.fd, UFFDIO_ZEROPAGE,
              &(struct uffdio_zeropage){{message.arg.pagefault.address & -getpagesize(), getpagesize()}});
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        {"filtered", filtered},
        {"filtered_futex", filtered_futex},
        {"crowded_cpu", crowded_cpu},
        {"polled_faults", polled_faults},
        {"ring_worker", ring_worker},
        {"crowded_exec", crowded_exec},
        {"work_then_sleep", work_then_sleep},
        {"work_beside_timer", work_beside_timer},
        {"churn", churn},
        {"long_reads", long_reads},
    };
    assert(argc == 3);
    end_s = seconds_on(CLOCK_MONOTONIC) + atof(argv[2]);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            return scenes[i].play(), 0;
    return 2;
}
