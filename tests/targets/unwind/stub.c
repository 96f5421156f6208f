/* Waits in a stub that its function jumps to, as old versions of glibc wait for a mutex. The stub's unwind
 * rule reads no return address: it gives the way back as a distance from the pc. */
#include <stdio.h>
#include <unistd.h>

void contend(void);

#ifdef __aarch64__
/* There were no such stubs here, so this one only waits. */
__asm__(".text; .globl contend; .type contend, @function; contend: .cfi_startproc;"
        "str x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 30, -16;"
#ifdef HUGE_REGISTER
        ".cfi_escape 0x07, 0x80, 0x80, 0x80, 0x20;"
#endif
        "bl pause; ldr x30, [sp], 16; ret; .cfi_endproc; .size contend, . - contend");
#else
__asm__(".text\n"
        ".globl contend\n"
        ".type contend, @function\n"
        "contend:\n"
        "  .cfi_startproc\n"
        "  sub $8, %rsp\n"
        "  .cfi_adjust_cfa_offset 8\n"
        "  jmp stub\n"
        "1:\n"
        "  add $8, %rsp\n"
        "  .cfi_adjust_cfa_offset -8\n"
        "  ret\n"
        "  .cfi_endproc\n"
        ".size contend, . - contend\n"
        ".type stub, @function\n"
        "stub:\n"
        "  .cfi_startproc simple\n"
        "  sub $128, %rsp\n"
        "  .cfi_def_cfa %rsp, 128\n"
        /* DW_CFA_val_expression, rip, 2 bytes: DW_OP_breg16, and -17 for the bytes from 1 to 2 */
        "  .cfi_escape 0x16, 16, 2, 0x80, 128 - 17\n"
#ifdef HUGE_REGISTER
        /* DW_CFA_undefined, for register 64 Mi */
        "  .cfi_escape 0x07, 0x80, 0x80, 0x80, 0x20\n"
#endif
        "  call pause@PLT\n"
        "2:\n"
        "  add $128, %rsp\n"
        "  jmp 1b\n"
        "  .cfi_endproc\n"
        ".size stub, . - stub\n");
#endif

int main(void)
{
    puts("ready");
    fflush(stdout);
    contend();
    return 1;
}
