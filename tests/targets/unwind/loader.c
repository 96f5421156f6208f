/* loader file|memfd|closed-memfd LIBRARY   loads it and works in it
 * loader chroot LIBRARY FOLDER             the same, then changes its root
 * loader swap FIRST SECOND                 works in each until a line of input, then in each in turn,
 *                                          at the same address
 * loader overwrite FIRST SECOND COPY       the same, with each written over one file
 * loader send-and-swap FIRST SECOND        the same as `swap`, after large transfers until a line of input
 * loader and-back FIRST SECOND MS          works in the first until a line of input, then that long in
 *                                          its own code and in the second, and goes back to the first
 * loader crowded LIBRARY                   the same as `file`, among 20,000 mappings
 * loader exec LIBRARY PROGRAM...           works until a line of input, then runs the program in its place */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

static volatile int sink;
static int turn_ms = 30;
static char buffer[1 << 20];

static void *load(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
    return library;
}

static void copy(const char *path, int to)
{
    int from = open(path, O_RDONLY);
    ssize_t size = read(from, buffer, sizeof buffer);
    if (size <= 0 || write(to, buffer, (size_t)size) != size)
        err(1, "cannot copy %s", path);
    close(from);
}

static void *load_memfd(const char *path, int keep)
{
    char link[64];
    int fd = memfd_create("plugin", 0);
    copy(path, fd);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    void *library = load(link);
    if (!keep)
        close(fd);
    return library;
}

static int got_line(void)
{
    return poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0 && read(0, &(char){0}, 1) == 1;
}

static inline __attribute__((always_inline)) void work_one_turn(void *library)
{
    void (*work)(long) = (void (*)(long))dlsym(library, "work");
    for (clock_t end = clock() + turn_ms * CLOCKS_PER_SEC / 1000; clock() < end;)
        work(100000);
}

static inline __attribute__((always_inline)) void work_until_line(void *library)
{
    while (!got_line())
        work_one_turn(library);
}

static void send_until_line(void)
{
    enum { SIZE = 64 << 20 };
    int from = memfd_create("zeros", 0), to = open("/dev/null", O_WRONLY);
    for (sink = ftruncate(from, SIZE); !got_line();)
        sendfile(to, from, &(off_t){0}, SIZE);
}

static void *load_through(const char *path, const char *copy_path)
{
    if (copy_path) {
        int fd = open(copy_path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
        copy(path, fd);
        close(fd);
    }
    return load(copy_path ? copy_path : path);
}

#define TURN(name, work_in)                                                   \
    __attribute__((noipa)) void name(const char *path, const char *copy_path) \
    {                                                                         \
        void *library = load_through(path, copy_path);                        \
        work_in(library);                                                     \
        sink += dlclose(library);                                             \
    }

TURN(hold_first, work_until_line)
TURN(hold_second, work_until_line)
TURN(in_first, work_one_turn)
TURN(in_second, work_one_turn)

__attribute__((noipa)) void work_here(void)
{
    for (clock_t end = clock() + turn_ms * CLOCKS_PER_SEC / 1000; clock() < end;)
        for (int i = 0; i < 100000; i++)
            sink++;
}

static void ready(void)
{
    puts("ready");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[1] : "";
    if (strstr(mode, "swap") || !strcmp(mode, "overwrite")) {
        ready();
        if (strstr(mode, "send-and"))
            send_until_line();
        hold_first(argv[2], argv[4]);
        hold_second(argv[3], argv[4]);
        for (;;) {
            in_first(argv[2], argv[4]);
            in_second(argv[3], argv[4]);
        }
    }
    if (!strcmp(mode, "and-back")) {
        turn_ms = atoi(argv[4]);
        ready();
        hold_first(argv[2], NULL);
        work_here();
        in_second(argv[3], NULL);
    }
    for (int i = 0; !strcmp(mode, "crowded") && i < 20000; i++)
        mmap(NULL, 4096, i % 2 ? PROT_READ | PROT_EXEC : PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *library = strstr(mode, "memfd") ? load_memfd(argv[2], !strcmp(mode, "memfd")) : load(argv[2]);
    if (!strcmp(mode, "chroot") && chroot(argv[3]) < 0)
        err(1, "chroot");
    ready();
    if (!strcmp(mode, "exec")) {
        work_until_line(library);
        execv(argv[3], argv + 3);
    }
    ((void (*)(long))dlsym(library, "work"))(-1);
    return sink;
}
