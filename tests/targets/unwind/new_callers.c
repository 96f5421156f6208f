/* A generated stub that never returns and keeps no frame pointer, called from one new mapping after another.
 * The stack is main;outer;stub;spin. */
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>

extern const char __start_generated[], __stop_generated[], stub[]; /* NOLINT(bugprone-reserved-identifier) */

__asm__(".pushsection generated, \"ax\";"
#ifdef __aarch64__
        "outer: stp x29, x30, [sp, -16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], 16; ret;"
        ".globl stub; stub: stp x19, x30, [sp, -16]!; 1: blr x0; b 1b;"
#else
        "outer: push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret;"
        "stub: push %rbx; 1: call *%rdi; jmp 1b;"
#endif
        ".popsection");

static jmp_buf place;
static volatile int rounds;

__attribute__((noinline)) void spin(void)
{
    for (int i = 0; i < 50000000; i++)
        __asm__ volatile("");
    longjmp(place, 1);
}

static char *copy_code(void)
{
    size_t size = (size_t)(__stop_generated - __start_generated);
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, __start_generated, size);
    __builtin___clear_cache(memory, memory + size);
    return memory;
}

int main(void)
{
    const char *volatile first_stub = copy_code() + (stub - __start_generated);
    setjmp(place);
    if (rounds++ < 20)
        ((void (*)(void (*)(void), const char *))copy_code())(spin, first_stub);
    return 0;
}
