/* Waits on descriptors, and hangs across processes. Files are made in the working folder. */
#include "common.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

static int ends[2];
static char buffer[1 << 20];

static KEEP_FRAME void produce(int fd)
{
    while (write(fd, buffer, sizeof buffer) > 0) { /* line: produce */
    }
}

static KEEP_FRAME void fetch(int fd)
{
    if (read(fd, buffer, 1) < 0) /* line: fetch */
        abort();
}

static KEEP_FRAME void reap(pid_t child)
{
    waitpid(child, NULL, 0); /* line: reap */
    STAY();
}

/* Forks a child that keeps ends[1], while the parent keeps ends[0]. */
static pid_t fork_across(void)
{
    pid_t child = fork();
    close(ends[child != 0]);
    if (child == 0)
        prctl(PR_SET_NAME, "child");
    return child;
}

static void unread_pipe(void)
{
    if (pipe(ends) < 0)
        abort();
    pid_t child = fork_across();
    if (child == 0) {
        ready();
        produce(ends[1]);
    }
    if (strcmp(argument, "helper") == 0)
        spawn("helper", rest);
    reap(strcmp(argument, "any") == 0 ? -1 : child);
}

static int listen_on_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)address, sizeof *address) < 0 || listen(listener, 1) < 0)
        abort();
    getsockname(listener, (void *)address, &(socklen_t){sizeof *address});
    return listener;
}

static void connect_ends(void)
{
    struct sockaddr_in address;
    if (strcmp(argument, "tcp") != 0) {
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        return;
    }
    int listener = listen_on_loopback(&address);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(ends[0], (void *)&address, sizeof address) < 0)
        abort();
    ends[1] = accept(listener, NULL, NULL);
}

static void both_read(void)
{
    connect_ends();
    pid_t child = fork_across();
    if (child == 0)
        ready();
    fetch(ends[child == 0]);
}

static void on_signal(int number)
{
    (void)number;
}

static void own_pipe(void)
{
    if (pipe(ends) < 0)
        abort();
    if (*argument)
        signal(SIGUSR1, on_signal);
    ready();
    fetch(ends[0]);
}

static void lock_file(const char *name)
{
    int fd = open(name, O_RDWR | O_CREAT, 0600);
    struct flock whole = {.l_type = F_WRLCK};
    if (strcmp(argument, "flock") == 0)
        flock(fd, LOCK_EX);
    else
        fcntl(fd, strcmp(argument, "ofd") == 0 ? F_OFD_SETLKW : F_SETLKW, &whole);
}

/* The child opens the file anew, and keeps nothing of its parent's lock. */
static void file_lock(void)
{
    lock_file("ledger");
    pid_t child = fork();
    if (child == 0) {
        close(3);
        ready();
        lock_file("ledger");
    }
    reap(child);
}

/* The process that took the lock exits, and its child holds on to it. */
static void inherited_lock(void)
{
    pid_t taker = fork();
    if (taker == 0) {
        lock_file("ledger");
        prctl(PR_SET_NAME, "heir");
        if (fork() == 0)
            rest();
        _exit(0);
    }
    reap(taker);
    ready();
    lock_file("ledger");
}

static void connect_to_argument(void)
{
    struct sockaddr_in inet = {AF_INET, htons((uint16_t)atoi(argument)), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    snprintf(local.sun_path, sizeof local.sun_path, "%s", argument);
    int fd = socket(inet.sin_port ? AF_INET : AF_UNIX, SOCK_STREAM, 0);
    if (inet.sin_port ? connect(fd, (void *)&inet, sizeof inet) : connect(fd, (void *)&local, sizeof local))
        abort();
    ready();
    fetch(fd);
}

static void await_poll(void)
{
    poll((struct pollfd[]){{.fd = -1}, {.fd = ends[0], .events = POLLIN}}, 2, 3600 * 1000);
}

static void await_select(void)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(ends[0], &set);
    select(ends[0] + 1, &set, NULL, NULL, NULL);
}

static void await_epoll(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event);
    epoll_wait(epoll, &event, 1, -1);
}

static void await_client(void)
{
    accept(ends[1], NULL, NULL);
}

static void await_fifo(void)
{
    mkfifo("requests", 0600);
    open("requests", O_RDONLY);
}

static void nap(void)
{
    sleep(90);
}

static void assorted(void)
{
    struct sockaddr_in address;
    ends[0] = eventfd(0, 0);
    ends[1] = listen_on_loopback(&address);
    spawn("poll", await_poll);
    spawn("select", await_select);
    spawn("epoll", await_epoll);
    spawn("accept", await_client);
    spawn("open", await_fifo);
    spawn("sleep", nap);
    ready();
}

enum { REGION_BYTES = 256 << 10 };

static struct pollfd *watched;

static void *await_watched(void *unused)
{
    prctl(PR_SET_NAME, "poller");
    poll(watched, 1, -1);
    return unused;
}

/* Once the thread waits, its array, or its stack too, moves out of reach: whoever reads that waits for a
 * fault that nobody serves. */
static void unreadable(void)
{
    watched = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *watched = (struct pollfd){.fd = eventfd(0, 0), .events = POLLIN};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (strcmp(argument, "stack") == 0)
        pthread_attr_setstack(&attributes, watched, REGION_BYTES);
    pthread_create(&(pthread_t){0}, &attributes, await_watched, NULL);
    ready();
    fetch(STDIN_FILENO);
    int faults = (int)syscall(SYS_userfaultfd, 0);
    struct uffdio_register range = {{(uintptr_t)watched, REGION_BYTES}, UFFDIO_REGISTER_MODE_MISSING, 0};
    madvise(watched, REGION_BYTES, MADV_DONTNEED);
    bool failed = ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) ||
                  ioctl(faults, UFFDIO_REGISTER, &range);
    puts(failed ? "unavailable" : "gone");
    fflush(stdout);
}

static void vfork_parent(void)
{
    ready();
    if (vfork() == 0)
        rest();
}

/* A parent and a child that answer each other for ever: at most one of them runs, and often neither seems to.
 */
static void ping_pong(void)
{
    connect_ends();
    int fd = ends[fork_across() == 0];
    if (fd == ends[1]) {
        ready();
        fetch(fd);
    }
    while (write(fd, buffer, 1) == 1)
        fetch(fd);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"unread-pipe", unread_pipe},
        {"both-read", both_read},
        {"own-pipe", own_pipe},
        {"file-lock", file_lock},
        {"inherited-lock", inherited_lock},
        {"client", connect_to_argument},
        {"assorted", assorted},
        {"unreadable", unreadable},
        {"vfork", vfork_parent},
        {"ping-pong", ping_pong},
        {0},
    };
    return play_scene(scenes, argc, argv);
}
