/* Four functions take turns, each for about a millisecond. Two spend their time in page faults, and two never
 * enter the kernel. The C library clears large blocks with a string instruction, which is a case of its own.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { SIZE = 1 << 20, PAGE = 4096, LIFE_S = 60 };

__attribute__((noipa)) static void touch(volatile char *memory)
{
    for (int i = 0; i < SIZE; i += PAGE)
        memory[i] = 1; /* the fault */
}

__attribute__((noipa)) static char clear_new(char *memory)
{
    return *(volatile char *)memset(memory, 1, SIZE);
}

__attribute__((noipa)) static void clear_again(char *memory)
{
    for (int i = 0; i < 20; i++)
        (void)*(volatile char *)memset(memory, i, SIZE);
}

__attribute__((noipa)) static void compute(void)
{
    for (volatile int i = 0; i < 500000; i++)
        continue;
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    alarm(LIFE_S);
    puts("ready");
    fflush(stdout);
    for (;;) {
        char *memory = mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        touch(memory);
        compute();
        clear_new(memory + SIZE);
        clear_again(memory + SIZE);
        munmap(memory, 2 * SIZE);
    }
}
