/* The last instruction of `outer` is a call, so its return address is the program's entry point. There are no
 * unwind tables. Link with -nostdlib -static. */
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
