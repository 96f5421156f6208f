/* Generated code that never returns. In the shapes that .NET gives it, the stack is
 * main;run;outer;inner;spin, where inner has been replaced while it ran. With an argument, it is
 * main;run;trace;spin, as in LuaJIT. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

extern const char __start_generated[], __stop_generated[], lua[]; /* NOLINT(bugprone-reserved-identifier) */

/* Data lies before each method. The replacement keeps the first version's frame, and copies the saved fp. */
__asm__(
    ".pushsection generated, \"ax\";"
#ifdef __aarch64__
    "outer: stp x29, x30, [sp, -32]!; mov x29, sp; 1: bl inner; b 1b;"
    ".quad 0x7f76e9011b2a;"
    "inner: stp x29, x30, [sp, -64]!; mov x29, sp; 2: str x0, [x29, 16]; bl transition; b 2b;"
    "transition: ldp x29, x30, [x29]; adr x1, replacement; br x1;"
    ".quad 0x7f76e9011b84;"
    "replacement: stp x29, x30, [sp, -16]!; mov x29, sp; 3: blr x0; b 3b;"
    ".globl lua; lua: stp x29, x30, [sp, -208]!; mov x29, sp; stp x19, x20, [sp, 16]; add x22, x1, 0x1000;"
    "adr x2, 4f; br x2; .fill 16, 1, 0;"
    "4: sub sp, sp, 32; mov w2, 1; str w2, [x22, -0xc8]; 5: blr x0; b 5b;"
#else
    "outer: push %rbp; sub $16, %rsp; lea 16(%rsp), %rbp; 1: call inner; jmp 1b;"
    ".quad 0x7f76e9011b2a;"
    "inner: push %rbp; sub $48, %rsp; lea 48(%rsp), %rbp; 2: mov %rdi, -8(%rbp); call replacement; jmp "
    "2b;"
    ".quad 0x7f76e9011b84;"
    "replacement: mov (%rbp), %rax; push %rax; mov %rsp, %rbp; 3: call *%rdi; jmp 3b;"
    "lua: push %rbp; push %rbx; push %r15; push %r14; sub $56, %rsp; lea 0x1000(%rsi), %r14;"
    "lea 4f(%rip), %rax; jmp *%rax; .fill 16, 1, 0;"
    "4: add $-32, %rsp; movl $1, -0xec8(%r14); xor %ebp, %ebp; 5: call *%rdi; jmp 5b;"
#endif
    ".popsection");

static volatile int sink;

__attribute__((noinline)) void spin(void)
{
    puts("ready");
    fflush(stdout);
    for (;;)
        sink++;
}

typedef void generated_function(void (*callback)(void), char *state);

__attribute__((noinline)) void run(const char *code)
{
    static char state[0x1000];
    ((generated_function *)code)(spin, state);
    sink++;
}

int main(int argc, char **argv)
{
    (void)argv;
    size_t size = (size_t)(__stop_generated - __start_generated);
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, __start_generated, size);
    __builtin___clear_cache(memory, memory + size);
    run(argc > 1 ? memory + (lua - __start_generated) : memory);
    return sink;
}
