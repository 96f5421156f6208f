/* twin [PROGRAM]: awaits a byte of input, works in NAME_early for 50 ms of CPU time, and then becomes
 * PROGRAM. Without one, it works in NAME_late for good. Built with -DNAME=... Names of one length give
 * programs of one layout. */
#include <time.h>
#include <unistd.h>

#define JOIN(a, b) a##b
#define NAMED(name, ending) JOIN(name, ending)

static volatile int sink;

static __attribute__((noipa)) void NAMED(NAME, _early)(void)
{
    for (int i = 0; i < 100000; i++)
        sink++;
}

static __attribute__((noipa)) void NAMED(NAME, _late)(void)
{
    for (;;)
        sink--;
}

int main(int argc, char **argv)
{
    if (argc == 1)
        NAMED(NAME, _late)();
    sink = (int)read(STDIN_FILENO, &(char){0}, 1);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        NAMED(NAME, _early)();
    return execv(argv[1], argv + 1);
}
