/* What hand-written assembly and small JITs do with the stack, all without unwind tables. It runs once
 * between two traps: where it was linked or, if given an argument, from anonymous memory. */
#include "trap.h"

#include <string.h>
#include <sys/mman.h>

#define SEPARATE __attribute__((noinline))
#define FUNCTION(name, code)                                                                          \
    void name(void (*callback)(void));                                                                \
    __asm__(".pushsection assembly, \"ax\"; .p2align 4; .type " #name ", @function; " #name ": " code \
            "; .size " #name ", . - " #name "; .popsection")

extern const char __start_assembly[], __stop_assembly[]; /* NOLINT(bugprone-reserved-identifier) */

#ifdef __aarch64__

#define LONG_LOOP "mov x2, 2; 9: .rept 120; add x3, x3, x2; .endr; subs x2, x2, 1; b.ne 9b;"

/* OpenBLAS saves no frame record. */
FUNCTION(without_record,
         "sub sp, sp, 176; stp d8, d9, [sp]; stp x19, x29, [sp, 64]; str x30, [sp, 160];"
         "mov x29, 0;" LONG_LOOP "blr x0;"
         "ldp d8, d9, [sp]; ldp x19, x29, [sp, 64]; ldr x30, [sp, 160]; add sp, sp, 176; ret");
FUNCTION(record_at_bottom,
         "paciasp; stp x29, x30, [sp, -96]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 96; autiasp; ret");
/* dav1d */
FUNCTION(realigned, "stp x29, x30, [sp, -32]!; mov x29, sp; sub x9, sp, 200; and sp, x9, -64; blr x0;"
                    "mov sp, x29; ldp x29, x30, [sp], 32; ret");
FUNCTION(large_frame,
         "str x30, [sp, -16]!; sub sp, sp, 1, lsl 12; blr x0; add sp, sp, 1, lsl 12; ldr x30, [sp], 16; ret");
FUNCTION(link_in_another_register, "mov x15, x30; adr x30, .; nop; ret x15");
FUNCTION(frameless_leaf, LONG_LOOP "ret");
FUNCTION(late_frame, "cbz x0, 1f; str x30, [sp, -16]!; bl frameless_leaf; blr x0; ldr x30, [sp], 16; 1: ret");

#define FUNCTIONS                                                                                       \
    without_record, record_at_bottom, realigned, large_frame, link_in_another_register, frameless_leaf, \
        late_frame
#define EMPTY_TABLE "stp x29, x30, [sp, -32]!; mov x29, 0; blr x0; ldp x29, x30, [sp], 32; ret;"
#define INLINE_PUSH "str x0, [sp, -16]!; nop; ldr x0, [sp], 16"

#else

/* Longer than any look at the next few instructions. */
#define LONG_LOOP "mov $2, %ecx; 9: .rept 120; add %ecx, %edx; .endr; dec %ecx; jnz 9b;"

/* OpenBLAS */
FUNCTION(sp_in_register, "sub $88, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp); mov %rsp, %rbx;"
                         "sub $2880, %rsp; and $-256, %rsp; xor %ebp, %ebp;" LONG_LOOP "call *%rdi;"
                         "mov %rbx, %rsp; mov (%rsp), %rbx; mov 8(%rsp), %rbp; add $88, %rsp; ret");
/* x264 and dav1d, with a subroutine that has no frame and uses the register in which its caller keeps sp */
FUNCTION(sp_in_scratch_register, "push %rbp; mov %rsp, %rax; and $-64, %rsp; sub $128, %rsp; xor %ebp, %ebp;"
                                 "call 1f; mov %rax, %rsp; pop %rbp; ret;"
                                 "1: push %rax; xor %eax, %eax; pop %rax; ret");
FUNCTION(sp_on_stack, "push %r12; mov %rsp, %rax; sub $200, %rsp; and $-32, %rsp; mov %rax, 160(%rsp);"
                      "xor %r12d, %r12d; call *%rdi; mov 160(%rsp), %rsp; pop %r12; ret");
/* libjpeg-turbo */
FUNCTION(sp_under_fp,
         "push %rbp; mov %rsp, %rax; sub $4, %rsp; and $-32, %rsp; mov %rax, (%rsp);"
         "mov %rsp, %rbp; lea -64(%rbp), %rsp; call *%rdi; mov %rbp, %rsp; pop %rsp; pop %rbp; ret");
/* OpenSSL */
FUNCTION(restored_through_copy,
         "mov %rsp, %rax; push %rbx; push %rbp; sub %rcx, %rcx; sub %rcx, %rsp;"
         "sub $64, %rsp; and $-64, %rsp; mov %rax, 8(%rsp); xor %ebp, %ebp; call *%rdi;"
         "mov 8(%rsp), %rsi; mov -16(%rsi), %rbp; mov -8(%rsi), %rbx; lea (%rsi), %rsp; ret");
/* gcc, where a realigned frame has arguments on the stack */
FUNCTION(copied_return_address, "lea 8(%rsp), %r10; and $-64, %rsp; push -8(%r10); push %rbp; mov %rsp, %rbp;"
                                "push %r10; sub $40, %rsp; call *%rdi; mov -8(%rbp), %r10; leave;"
                                "lea -8(%r10), %rsp; ret");
/* Python's -X perf */
FUNCTION(trampoline, "sub $8, %rsp; call *%rdi; add $8, %rsp; ret");
/* .NET: a leaf without a frame, and a frame pointer that is set late */
FUNCTION(frameless_leaf, LONG_LOOP "ret");
FUNCTION(late_fp, "push %rbp; push %rbx; sub $24, %rsp; lea 32(%rsp), %rbp; call frameless_leaf;"
                  "call *%rdi; add $24, %rsp; pop %rbx; pop %rbp; ret");
/* PCRE2's JIT: a subroutine keeps its return address in its caller's frame. */
FUNCTION(moved_return_address,
         "push %rbx; push %rbp; sub $40, %rsp; xor %ebp, %ebp; call 1f; call 2f;"
         "add $40, %rsp; pop %rbp; pop %rbx; ret;"
         "1: pop 8(%rsp); call 2f; push 8(%rsp); ret; 2: pop %rdx; nop; push %rdx; ret");
/* A threaded interpreter, whose handlers lie on both sides of its exit. */
#define NEXT "mov (%rbx), %rax; add $8, %rbx; jmp *%rax;"
#define PUT_HANDLER(label, index) "lea " label "(%rip), %rax; mov %rax, 8 * " #index "(%rsp);"
FUNCTION(interpreter,
         "push %rbx; push %rbp; sub $56, %rsp; mov %rdi, %rbp; mov %rsp, %rbx;" PUT_HANDLER("1f", 0)
             PUT_HANDLER("2f", 1) PUT_HANDLER("4f", 2) PUT_HANDLER("5f", 3) PUT_HANDLER("3f", 4) NEXT
         "1: inc %edx;" NEXT "2: call *%rbp;" NEXT "3: add $56, %rsp; pop %rbp; pop %rbx; ret;"
         "4: dec %edx;" NEXT "5: call *%rbp;" NEXT);
/* A tail call after it, which is no handler. */
FUNCTION(tail_call, "mov %rdi, %rax; jmp *%rax");

/* HotSpot: a stub after its header, which reads as a return and a push. */
__asm__(".pushsection assembly, \"ax\"; .p2align 4; .fill 15, 1, 0xc3; .byte 0x51; .popsection");
FUNCTION(after_data, "mov %rdi, %rax; jmp *%rax");
/* GMP: a loop that is entered, and repeated, by a computed jump. */
FUNCTION(computed_loop, "push %rbx; push %r14; lea 1f(%rip), %r14; mov $2, %ebx; jmp *%r14;"
                        "1: dec %ebx; jz 2f; nop; jmp *%r14; 2: pop %r14; pop %rbx; ret");

#define FUNCTIONS                                                                                      \
    sp_in_register, sp_in_scratch_register, sp_on_stack, sp_under_fp, restored_through_copy,           \
        copied_return_address, trampoline, frameless_leaf, late_fp, moved_return_address, interpreter, \
        tail_call, after_data, computed_loop
#define EMPTY_TABLE \
    "push %rbx; push %rbp; push %r12; xor %ebp, %ebp; call *%rdi; pop %r12; pop %rbp; pop %rbx; ret;"
#define INLINE_PUSH "sub $128, %%rsp; pushf; nop; popf; add $128, %%rsp"

#endif

/* Tables that do not tell of a push. */
void empty_table(void (*callback)(void));
__asm__(".pushsection .text; .type empty_table, @function; empty_table: .cfi_startproc;" EMPTY_TABLE
        ".cfi_endproc; .size empty_table, . - empty_table; .popsection");

static volatile int sink;

SEPARATE __attribute__((optimize("omit-frame-pointer"))) void inline_push(void)
{
    __asm__ volatile(INLINE_PUSH : : : "cc");
}

SEPARATE void callback(void)
{
    inline_push();
    sink++;
}

/* gcc realigns it with a copy of the return address, and its table is wrong at the end. */
SEPARATE void realigned_with_table(int size)
{
    _Alignas(64) char block[64];
    __asm__ volatile("" : : "r"(block), "r"(__builtin_alloca(size)) : "memory");
}

typedef void assembly_function(void (*)(void));

SEPARATE void run_all(const char *code)
{
    static assembly_function *const functions[] = {FUNCTIONS};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        ((assembly_function *)(code + ((const char *)functions[i] - __start_assembly)))(callback);
    empty_table(callback);
    realigned_with_table(sink % 64);
    sink++;
}

int main(int argc, char **argv)
{
    (void)argv;
    const char *code = __start_assembly;
    if (argc > 1) {
        size_t size = (size_t)(__stop_assembly - __start_assembly);
        code =
            memcpy(mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                   code, size);
        __builtin___clear_cache((char *)code, (char *)code + size);
    }
    TRAP();
    run_all(code);
    TRAP();
    return 0;
}
