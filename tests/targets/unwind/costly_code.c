/* Generated code that is slow to analyse: a chain of frames that never return, each after a call to a long
 * function. The argument is that function's length. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

extern const char __start_generated[], __stop_generated[], chain[]; /* NOLINT(bugprone-reserved-identifier) */

__asm__(".pushsection generated, \"ax\";"
        "long_function: .fill 15000, 1, 0x90; ret;"
        "chain:\n.rept 2000\n"
        "enter $0, $0; call long_function; lea 1f(%rip), %rax; call *%rax; 1:\n.endr\n"
        "enter $0, $0; 2: call *%rdi; jmp 2b;"
        ".popsection");

static volatile int sink;

__attribute__((noinline)) void spin(void)
{
    puts("ready");
    fflush(stdout);
    for (;;)
        sink++;
}

int main(int argc, char **argv)
{
    size_t size = (size_t)(__stop_generated - __start_generated);
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, __start_generated, size);
    memory[atoi(argv[argc - 1])] = (char)0xc3; /* ret */
    ((void (*)(void (*)(void)))(memory + (chain - __start_generated)))(spin);
    return sink;
}
