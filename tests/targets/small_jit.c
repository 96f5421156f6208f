/* A JIT that does what its arguments say, one after another. It runs each of its two functions from a caller
 * of the same name, so that a stack shows whether the generated frame has its true name.
 *
 *     a, b        run that function for a turn
 *     frame=N     write code with a frame of N bytes and no frame pointer, which calls back; and run it
 *     +a, +b      list it in the perf map; b's range is the longer, and starts before a's
 *     +NAME       list other code, elsewhere
 *     buffer      from now on, write the map only in whole blocks
 *     block       list other code until a block has been written
 *     rewrite     empty the map
 *     replace     remove the map, and start another
 *     age         make the map look a day old
 *     turn=US     set the CPU time of a turn. By default it says "running PID", and ends as `wait` does
 *     repeat=N    go through the rest N times
 *     fork        go on in a child, with a map of its own
 *     exec        go on in a new program
 *     ready       say so
 *     wait        until a line of input comes
 *
 * It writes the path of each map to its standard error. */
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define AREA ((unsigned char *)0x10000000)
#define CODE (AREA + 0x800)

static char path[32], block[4096];
static FILE *map;
static clock_t turn_us, turn_end;

static void open_map(void)
{
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    fprintf(stderr, "%s\n", path);
    map = fopen(path, "ae");
    setlinebuf(map);
}

static void list(const char *name)
{
    if (!map)
        open_map();
    if (strcmp(name, "a") == 0)
        fprintf(map, "%p 10 a\n", (void *)CODE);
    else if (strcmp(name, "b") == 0)
        fprintf(map, "%p 900 b\n", (void *)(CODE - 0x500));
    else
        fprintf(map, "%p 10 %s\n", (void *)AREA, name);
}

static void begin_turn(void)
{
    turn_end = clock() + turn_us;
    if (!turn_us)
        printf("running %d\n", getpid());
}

static bool turn_is_over(void)
{
    if (turn_us)
        return clock() >= turn_end;
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0)
        return false;
    getchar();
    return true;
}

#define DEFINE_CALLER(name)                       \
    __attribute__((noipa)) static void name(void) \
    {                                             \
        for (begin_turn(); !turn_is_over();)      \
            ((void (*)(void))CODE)();             \
    }
DEFINE_CALLER(run_a)
DEFINE_CALLER(run_b)

static volatile long work;

__attribute__((noipa)) static void called_back(void)
{
    for (int i = 0; i < 100000; i++)
        work++;
}

/* A rule for a larger frame would find this function's own return address, and skip it. */
__attribute__((noipa)) static void call_generated(void)
{
    ((void (*)(void (*)(void)))CODE)(called_back);
    work++;
}

static void put_code(const void *code, size_t size)
{
    memcpy(CODE, code, size);
    __builtin___clear_cache((char *)CODE, (char *)CODE + size);
}

__attribute__((noipa)) static void run_with_frame(unsigned char size)
{
#ifdef __aarch64__
    /* str x30, [sp, -room]!; blr x0; ldr x30, [sp], room; ret */
    unsigned room = size + 8U;
    const unsigned code[] = {0xf8000ffe | (-room & 0x1ff) << 12, 0xd63f0000, 0xf84007fe | room << 12,
                             0xd65f03c0};
#else
    /* sub rsp, size; call rdi; add rsp, size; ret */
    const unsigned char code[] = {0x48, 0x83, 0xec, size, 0xff, 0xd7, 0x48, 0x83, 0xc4, size, 0xc3};
#endif
    put_code(code, sizeof code);
    list("a");
    for (begin_turn(); !turn_is_over();)
        call_generated();
}

static void change_map(const char *word)
{
    if (strcmp(word, "buffer") == 0) {
        open_map();
        setvbuf(map, block, _IOFBF, sizeof block);
    } else if (strcmp(word, "block") == 0) {
        for (off_t size = lseek(fileno(map), 0, SEEK_END); lseek(fileno(map), 0, SEEK_END) == size;)
            list("some_other_function");
    } else if (strcmp(word, "rewrite") == 0) {
        if (!map)
            open_map();
        fclose(fopen(path, "w"));
    } else if (strcmp(word, "replace") == 0) {
        unlink(path);
        open_map();
    } else if (strcmp(word, "age") == 0) {
        struct timespec then = {time(NULL) - 86400, 0};
        utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0);
    } else {
        list(word + 1);
    }
}

static void follow(char **words)
{
    for (const char *word; (word = *words); words++) {
        if (strcmp(word, "a") == 0) {
            run_a();
        } else if (strcmp(word, "b") == 0) {
            run_b();
        } else if (strncmp(word, "frame=", 6) == 0) {
            run_with_frame((unsigned char)atoi(word + 6));
        } else if (strncmp(word, "turn=", 5) == 0) {
            turn_us = atol(word + 5);
        } else if (strncmp(word, "repeat=", 7) == 0) {
            for (long left = atol(word + 7); left > 1; left--)
                follow(words + 1);
        } else if (strcmp(word, "fork") == 0) {
            if (fork() > 0)
                exit(wait(NULL) < 0);
            map = NULL;
        } else if (strcmp(word, "exec") == 0) {
            execv("/proc/self/exe", words);
        } else if (strcmp(word, "ready") == 0) {
            puts("ready");
        } else if (strcmp(word, "wait") == 0) {
            getchar();
        } else {
            change_map(word);
        }
    }
}

int main(int argc, char **argv)
{
#ifdef __aarch64__
    /* stp x29, x30, [sp, -16]!; mov x29, sp; mov w0, 0x20000; 1: subs w0, w0, 1; b.ne 1b; ldp; ret */
    static const unsigned loop[] = {0xa9bf7bfd, 0x910003fd, 0x52a00040, 0x71000400,
                                    0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#else
    /* push rbp; mov rbp, rsp; mov ecx, 0x20000; 1: dec ecx; jnz 1b; pop rbp; ret */
    static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0xb9, 0,    0,   2,
                                         0,    0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3};
#endif
    if (argc < 2 ||
        mmap(AREA, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != AREA)
        return 1;
    put_code(loop, sizeof loop);
    setlinebuf(stdout);
    alarm(100);
    follow(argv + 1);
}
