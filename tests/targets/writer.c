/* Computes, and then writes a megabyte into a pipe, over and over: a stop soon cuts one of its calls.
 *
 *   writer [TRAIT...]
 *
 *   chatty     also makes a thousand cheap calls each time
 *   sleeps     also sleeps, in a call that restarts without a trace
 *   filtered   has a seccomp filter that kills for the call number -1
 *   deep       does it all under 100 KB of stack
 *   descends   the same, after 50 rounds
 *   polls      also waits in poll() and epoll_wait(), each until its timeout
 *   stalls     nothing is read until the first line of input
 *   timed      adds the CPU time of each function to its figures
 *   receives   only takes single bytes from a socket, with room for more
 *   executes   at the end, prints its tracer twice, from a new program
 *
 * It prints "ready" and answers each line of input with its figures. At the input's end it exits with 0.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

enum { MESSAGE = 1 << 20, CHEAP_CALLS = 1000, DEEP_BYTES = 100 << 10 };

static char **traits;
static unsigned char message[MESSAGE];
static int ends[2];
static atomic_long rounds, short_writes, corrupt_reads, interrupted, heavy_ns, light_ns, sending_ns;
static atomic_bool done;
static sem_t asked;

static bool has(const char *wanted)
{
    for (char **trait = traits; *trait; trait++)
        if (strcmp(*trait, wanted) == 0)
            return true;
    return false;
}

static void *read_all(void *unused)
{
    static unsigned char bytes[MESSAGE];
    ssize_t got;
    if (has("stalls"))
        sem_wait(&asked);
    for (size_t at = 0; (got = read(ends[0], bytes, MESSAGE - at)) > 0; at = (at + (size_t)got) % MESSAGE)
        corrupt_reads += memcmp(bytes, message + at, (size_t)got) != 0;
    return unused;
}

static void *answer(void *unused)
{
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout), sem_post(&asked))
        printf("rounds=%ld short=%ld corrupt=%ld interrupted=%ld heavy=%ld light=%ld send_message=%ld\n",
               rounds, short_writes, corrupt_reads, interrupted, heavy_ns, light_ns, sending_ns);
    done = true;
    return unused;
}

static void kill_for_minus_one(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, UINT32_C(-1), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
}

/* Without optimization, a good part of the time is spent in its epilogue. */
static int add_one(int number)
{
    return number + 1;
}

static inline __attribute__((always_inline)) void count_to(int most)
{
    for (volatile int i = 0; i < most; i = add_one(i))
        ;
}

FRAME static void heavy(void)
{
    count_to(3000000);
}

FRAME static void light(void)
{
    count_to(1000000);
}

FRAME static void chatter(void)
{
    for (int i = 0; i < CHEAP_CALLS; i++)
        syscall(SYS_getppid);
}

/* As a careful program does it, so that only a wrong count corrupts the stream. */
FRAME static void send_message(void)
{
    for (ssize_t at = 0, sent; at < MESSAGE; at += sent) {
        sent = write(ends[1], message + at, (size_t)(MESSAGE - at));
        assert(sent > 0);
        short_writes += at + sent < MESSAGE;
    }
}

static void book_cpu_time(atomic_long *account)
{
    static long booked_ns;
    struct timespec now;
    if (!has("timed"))
        return;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    *account += now.tv_sec * 1000000000 + now.tv_nsec - booked_ns;
    booked_ns = now.tv_sec * 1000000000 + now.tv_nsec;
}

static void poll_twice(void)
{
    int nothing = epoll_create1(0);
    interrupted += poll(NULL, 0, 8) < 0;
    interrupted += epoll_wait(nothing, &(struct epoll_event){0}, 1, 8) < 0;
    close(nothing);
}

FRAME static void work(long last_round)
{
    for (; !done && rounds < last_round; rounds++) {
        if (has("polls"))
            poll_twice();
        heavy();
        book_cpu_time(&heavy_ns);
        light();
        book_cpu_time(&light_ns);
        if (has("chatty"))
            chatter();
        send_message();
        book_cpu_time(&sending_ns);
        if (has("sleeps"))
            usleep(2000);
    }
}

static void receive(void)
{
    int pair[2];
    char room[100];
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    for (; !done; rounds++)
        assert(write(pair[0], "", 1) == 1 && read(pair[1], room, sizeof room) == 1);
}

FRAME static void work_deep(void)
{
    volatile char room[DEEP_BYTES];
    for (size_t i = 0; i < sizeof room; i++)
        room[i] = 1;
    work(LONG_MAX);
}

int main(int argc, char **argv)
{
    pthread_t reader, answerer;
    (void)argc;
    traits = argv + 1;
    for (size_t i = 0; i < MESSAGE; i++)
        message[i] = (unsigned char)(rand() >> 8);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    assert(pipe(ends) == 0 && sem_init(&asked, 0, 0) == 0);
    pthread_create(&reader, NULL, read_all, NULL);
    pthread_create(&answerer, NULL, answer, NULL);
    if (has("filtered"))
        kill_for_minus_one();
    puts("ready");
    fflush(stdout);
    if (has("receives"))
        receive();
    work(has("deep") ? 0 : has("descends") ? 50 : LONG_MAX);
    work_deep();
    close(ends[1]);
    pthread_join(reader, NULL);
    pthread_join(answerer, NULL);
    if (has("executes"))
        execlp("grep", "grep", "TracerPid", "-h", "/proc/self/status", "/proc/self/status", NULL);
    return corrupt_reads > 0;
}
