/* The last instruction of `outer` is a call, so its return address is the program's entry point. There are no
 * unwind tables. Link with -nostdlib -static. */
#ifdef __aarch64__
__asm__(".text\n"
        "inner:\n"
        "  mov x0, 0; mov x1, 0; mov x2, 0; mov x3, 0\n"
        "  mov x8, 73\n" /* ppoll */
        "  svc 0\n"
        "  ret\n"
        "outer:\n"
        "  stp x29, x30, [sp, -16]!\n"
        "  bl inner\n"
        ".globl _start\n"
        "_start:\n"
        "  mov x29, 0; mov x30, 0\n"
        "  bl outer\n"
        "  brk 0\n");
#else
__asm__(".text\n"
        "inner:\n"
        "  mov $34, %eax\n" /* pause */
        "  syscall\n"
        "  ret\n"
        "outer:\n"
        "  sub $8, %rsp\n"
        "  call inner\n"
        ".globl _start\n"
        "_start:\n"
        "  xor %ebp, %ebp\n"
        "  call outer\n"
        "  hlt\n");
#endif
