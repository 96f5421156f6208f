/* A server that keeps forking, and loading libraries that have never been loaded before.
 *
 *   churn RED_LIBRARY BLUE_LIBRARY
 *
 * Each round, it and a new child with a new name load a fresh copy of one of them: red under call_red(), blue
 * under call_blue(). The child also runs generated code. A line of input asks for the number of rounds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP_FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

/* The copies are kept for a while, or the file system would give each the inode of the last. */
enum { KEPT_COPIES = 300 };

static KEEP_FRAME void load_and_run(const char *library, const char *copy)
{
    int from = open(library, O_RDONLY), to = open(copy, O_WRONLY | O_CREAT | O_EXCL, 0700);
    if (sendfile(to, from, NULL, 1 << 24) <= 0)
        abort();
    close(from);
    close(to);
    void *handle = dlopen(copy, RTLD_NOW);
    ((void (*)(int))dlsym(handle, "run_plugin"))(2);
    dlclose(handle);
}

static KEEP_FRAME void call_red(char **argv, const char *copy)
{
    load_and_run(argv[1], copy);
}

static KEEP_FRAME void call_blue(char **argv, const char *copy)
{
    load_and_run(argv[2], copy);
}

static void use_new_library(char **argv, long number)
{
    char copy[64];
    snprintf(copy, sizeof copy, "./plugin%ld.so", number - KEPT_COPIES);
    unlink(copy);
    snprintf(copy, sizeof copy, "./plugin%ld.so", number);
    (number % 3 ? call_red : call_blue)(argv, copy);
}

/* Sleeps for a moment, from code that has no file. */
static KEEP_FRAME void call_generated(void)
{
#ifdef __aarch64__
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], #16; ret */
    static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#else
    /* push %rbp; mov %rsp,%rbp; call *%rsi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#endif
    char *page =
        mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    ((void (*)(useconds_t, int (*)(useconds_t)))page)(15000, usleep);
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    puts("ready");
    for (long round = 0; argc == 3; round++) {
        char text[64];
        if (fork() == 0) {
            snprintf(text, sizeof text, "job%ld", round);
            prctl(PR_SET_NAME, text);
            use_new_library(argv, 2 * round + 1);
            call_generated();
            _exit(0);
        }
        use_new_library(argv, 2 * round);
        wait(NULL);
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0)
            continue;
        if (read(STDIN_FILENO, text, sizeof text) <= 0)
            return 0;
        printf("rounds=%ld\n", round);
    }
    return 1;
}
