/* Processes that make a tracer's life hard.
 *
 *   awkward SCENE [COUNT]
 *
 * It prints "ready" and plays the scene, beside a thread in bystander(), until its input ends. Then it
 * prints how many rounds of the scene it played, and its wall and CPU seconds. Anything amiss aborts it.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

enum { HOUR_S = 3600, CHILD_STATUS = 7 };

static char **arguments;
static int count;
static double start_s;
static sigset_t go;
static atomic_long rounds;

static double seconds_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

FRAME static void compute(double seconds)
{
    for (double end = seconds_on(CLOCK_MONOTONIC) + seconds; seconds_on(CLOCK_MONOTONIC) < end;)
        ;
}

static pthread_t spawn(void *(*body)(void *))
{
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    assert(pthread_create(&thread, &small, body, NULL) == 0);
    return thread;
}

static void expect_exit(pid_t child)
{
    int status;
    assert(waitpid(child, &status, WUNTRACED) == child && WIFEXITED(status) &&
           WEXITSTATUS(status) == CHILD_STATUS);
    rounds++;
}

FRAME static void *bystander(void *unused)
{
    for (;; usleep(500))
        compute(0.0005);
    return unused;
}

static void *await_end(void *unused)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) != 0;)
        ;
    printf("rounds=%ld wall_s=%.4f cpu_s=%.4f\n", rounds, seconds_on(CLOCK_MONOTONIC) - start_s,
           seconds_on(CLOCK_PROCESS_CPUTIME_ID));
    _exit(0);
    return unused;
}

static void *quiet(void *unused)
{
    return unused;
}

static void *leave(void *unused)
{
    pthread_exit(unused);
}

static void *leave_on_signal(void *unused)
{
    while (sigtimedwait(&go, NULL, &(struct timespec){0}) < 0)
        compute(0.0001);
    return leave(unused);
}

FRAME static void *busy_worker(void *unused)
{
    for (;; rounds++)
        for (volatile int i = 0; i < 100000; i++)
            ;
    return unused;
}

FRAME static void *idle_worker(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void *map_code(void *unused)
{
    int fd = open("/proc/self/exe", O_RDONLY);
    for (int i = 0; i < count; i++)
        assert(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    puts("mapped");
    return unused;
}

/* A parent waits for its vfork child in D state. This child ends with our input. */
FRAME static void *stuck_in_vfork(void *unused)
{
    if (vfork() == 0) {
        poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, -1);
        _exit(0);
    }
    return unused;
}

/* In and out of D state, so that some stops are requested just before it enters. */
FRAME static void *vfork_storm(void *unused)
{
    for (;;) {
        compute(0.0002);
        pid_t child = vfork();
        if (child == 0) {
            usleep(rounds % 16 ? 0 : 20000);
            _exit(CHILD_STATUS);
        }
        expect_exit(child);
    }
    return unused;
}

FRAME static void *fork_storm(void *unused)
{
    for (;;) {
        pid_t child = fork();
        if (child == 0) {
            compute(rounds % 16 ? 0 : 0.003);
            _exit(CHILD_STATUS);
        }
        expect_exit(child);
    }
    return unused;
}

FRAME static void *short_life(void *unused)
{
    compute(rand() % 16 * 0.00002);
    return unused;
}

FRAME static void *thread_storm(void *unused)
{
    for (pthread_t last = spawn(short_life);; rounds++) {
        pthread_t next = spawn(short_life);
        assert(pthread_join(last, NULL) == 0);
        last = next;
    }
    return unused;
}

/* The two libraries take turns at the same addresses. */
FRAME static void *dlopen_storm(void *unused)
{
    for (;; rounds++) {
        void *library = dlopen(rounds % 2 ? "libm.so.6" : "libresolv.so.2", RTLD_NOW);
        assert(library);
        double (*function)(double) = (double (*)(double))dlsym(library, "tgamma");
        for (int i = 0; function && i < 2000; i++)
            function(i / 100.0 + 0.5);
        assert(dlclose(library) == 0);
    }
    return unused;
}

FRAME static void *exec_again(void *unused)
{
    char played[32];
    compute(0.002 + 0.001 * (double)(rounds % 8));
    snprintf(played, sizeof played, "AWKWARD_ROUNDS=%ld", rounds + 1);
    execve("/proc/thread-self/exe", arguments, (char *[]){played, NULL});
    abort();
    return unused;
}

FRAME static void *relay_leg(void *unused)
{
    char name[16];
    snprintf(name, sizeof name, "leg-%ld", rounds++);
    prctl(PR_SET_NAME, name);
    compute(0.02);
    usleep(40000);
    return unused;
}

/* On SIGUSR1: COUNT threads, one after the other, and then the end. */
static void *relay(void *unused)
{
    assert(sigwaitinfo(&go, NULL) == SIGUSR1);
    for (int i = 0; i < count; i++)
        pthread_join(spawn(relay_leg), NULL);
    exit(0);
    return unused;
}

FRAME static void first_owner(void)
{
    compute(HOUR_S);
}

FRAME static void second_owner(void)
{
    compute(HOUR_S);
}

/* On SIGUSR1 its child, whose id is COUNT, is replaced by another with that id. Needs a PID namespace. */
static void *reuse_pid(void *unused)
{
    void (*const owners[])(void) = {first_owner, second_owner};
    for (int i = 0; i < 2; i++) {
        struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (size_t)&count, .set_tid_size = 1};
        long child = syscall(SYS_clone3, &how, sizeof how);
        if (child == 0)
            owners[i]();
        assert(child == count);
        puts("born");
        assert(sigwaitinfo(&go, NULL) == SIGUSR1);
        kill(count, SIGKILL);
        assert(waitpid(count, NULL, 0) == count);
    }
    return unused;
}

/* A stop would end each of these early, or start its timeout again. */

FRAME static void *in_timed_epoll(void *unused)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, HOUR_S * 1000);
    abort();
    return unused;
}

FRAME static void *in_half_a_write(void *unused)
{
    static char bytes[1 << 20];
    int ends[2];
    assert(pipe(ends) == 0 && write(ends[1], bytes, sizeof bytes) > 0);
    abort();
    return unused;
}

FRAME static void *in_lingering_close(void *unused)
{
    static char bytes[1 << 16];
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
    assert(!bind(listener, &address, size) && !listen(listener, 1) &&
           !getsockname(listener, &address, &size));
    assert(!connect(fd, &address, size));
    while (send(fd, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
        ;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, HOUR_S}, sizeof(struct linger));
    close(fd);
    abort();
    return unused;
}

static void *fragile_waits(void *unused)
{
    spawn(in_timed_epoll);
    spawn(in_half_a_write);
    return in_lingering_close(unused);
}

static const struct scene {
    const char *name;
    void *(*body)(void *);
    enum { ON_ONE_THREAD, ON_COUNT_THREADS, ON_MAIN_THREAD } where;
} scenes[] = {
    {"quiet", quiet, ON_ONE_THREAD},
    {"busy", busy_worker, ON_COUNT_THREADS},
    {"idle", idle_worker, ON_COUNT_THREADS},
    {"fragile_waits", fragile_waits, ON_ONE_THREAD},
    {"mappings", map_code, ON_ONE_THREAD},
    {"relay", relay, ON_ONE_THREAD},
    {"stuck_in_vfork", stuck_in_vfork, ON_ONE_THREAD},
    {"vfork_storm", vfork_storm, ON_ONE_THREAD},
    {"fork_storm", fork_storm, ON_ONE_THREAD},
    {"thread_storm", thread_storm, ON_ONE_THREAD},
    {"dlopen_storm", dlopen_storm, ON_ONE_THREAD},
    {"exec_from_main", exec_again, ON_MAIN_THREAD},
    {"exec_from_thread", exec_again, ON_ONE_THREAD},
    {"main_exits", leave, ON_MAIN_THREAD},
    {"main_exits_later", leave_on_signal, ON_MAIN_THREAD},
    {"reuse_pid", reuse_pid, ON_ONE_THREAD},
};

static const struct scene *find_scene(const char *name)
{
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(name, scenes[i].name) == 0)
            return &scenes[i];
    return NULL;
}

int main(int argc, char **argv)
{
    const struct scene *scene = argc > 1 ? find_scene(argv[1]) : NULL;
    if (!scene)
        return fputs("usage: awkward SCENE [COUNT]\n", stderr), 2;
    const char *played = getenv("AWKWARD_ROUNDS");
    start_s = seconds_on(CLOCK_MONOTONIC);
    arguments = argv;
    count = argc > 2 ? atoi(argv[2]) : 1;
    rounds = played ? atol(played) : 0;
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setlinebuf(stdout);

    spawn(bystander);
    spawn(await_end);
    for (int i = 0; scene->where == ON_COUNT_THREADS && i < count; i++)
        spawn(scene->body);
    if (!played)
        puts("ready");
    if (scene->where == ON_ONE_THREAD)
        spawn(scene->body);
    if (scene->where == ON_MAIN_THREAD)
        scene->body(NULL);
    for (;;)
        pause();
}
