/* Generated code that is slow to analyse: a chain of frames that never return, each after a call to a long
 * function. The argument is that function's length, in instructions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

extern const char __start_generated[], __stop_generated[], chain[]; /* NOLINT(bugprone-reserved-identifier) */

#ifdef __aarch64__
static const char return_code[] = {0xc0, 0x03, 0x5f, 0xd6};
/* The analysis does not see through the `eor`, and so finds no prologue. */
__asm__(
    ".pushsection generated, \"ax\";"
    ".macro make_frame; sub x9, sp, 16; eor x9, x9, xzr; mov sp, x9; stp x29, x30, [x9]; mov x29, x9; .endm;"
    "long_function: .fill 10000, 4, 0xd503201f; ret; .globl chain;"
    "chain:\n.rept 2000\n"
    "make_frame; bl long_function; adr x1, 1f; blr x1; 1:\n.endr\n"
    "make_frame; 2: blr x0; b 2b;"
    ".popsection");
#else
static const char return_code[] = {(char)0xc3};
__asm__(".pushsection generated, \"ax\";"
        "long_function: .fill 10000, 1, 0x90; ret;"
        "chain:\n.rept 2000\n"
        "enter $0, $0; call long_function; lea 1f(%rip), %rax; call *%rax; 1:\n.endr\n"
        "enter $0, $0; 2: call *%rdi; jmp 2b;"
        ".popsection");
#endif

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
    memcpy(memory + atoi(argv[argc - 1]) * sizeof return_code, return_code, sizeof return_code);
    __builtin___clear_cache(memory, memory + size);
    ((void (*)(void (*)(void)))(memory + (chain - __start_generated)))(spin);
    return sink;
}
