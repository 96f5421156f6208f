/* Generated code that never returns, in the shapes that .NET gives it. The stack is main;run;outer;inner,
 * where inner has been replaced while it ran, and calls spin. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

extern const char __start_generated[], __stop_generated[]; /* NOLINT(bugprone-reserved-identifier) */

/* Data lies before each method. The replacement keeps the first version's frame, and copies the saved fp. */
__asm__(
    ".pushsection generated, \"ax\";"
    "outer: push %rbp; sub $16, %rsp; lea 16(%rsp), %rbp; 1: call inner; jmp 1b;"
    ".quad 0x7f76e9011b2a;"
    "inner: push %rbp; sub $48, %rsp; lea 48(%rsp), %rbp; 2: mov %rdi, -8(%rbp); call replacement; jmp 2b;"
    ".quad 0x7f76e9011b84;"
    "replacement: mov (%rbp), %rax; push %rax; mov %rsp, %rbp; 3: call *%rdi; jmp 3b;"
    ".popsection");

static volatile int sink;

__attribute__((noinline)) void spin(void)
{
    puts("ready");
    fflush(stdout);
    for (;;)
        sink++;
}

__attribute__((noinline)) void run(void (*code)(void (*)(void)))
{
    code(spin);
    sink++;
}

int main(void)
{
    size_t size = (size_t)(__stop_generated - __start_generated);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run((void (*)(void (*)(void)))memcpy(memory, __start_generated, size));
    return sink;
}
