/* C functions in every shape that naming must tell apart. */
#include "mark.h"

#include <stdlib.h>
#include <string.h>

int ledger[16];
volatile int rounds = 2;

#ifdef WITH_DEAD_CODE
/* The linker drops it, and leaves its lines and ranges at address 0, from where they reach over the rest. */
void never_called(void)
{
    __asm__ volatile(".skip 0x1000");
    rounds++;
    __asm__ volatile(".skip 0x8000");
}
#endif

INLINED void innermost(void)
{
    MARK("inlined");
}

INLINED void middle(void)
{
    for (int round = 1; round < rounds; round++) {
        innermost(); /* call of innermost */
        ledger[round]++;
    }
}

APART void outer(void)
{
    middle(); /* call of middle */
}

APART int exported(int value)
{
    return value * 3 + rounds;
}

APART static void hidden(int constant)
{
    MARK("clone");
    ledger[constant] = constant;
}

APART __attribute__((cold)) static void complain(void)
{
    rounds++;
}

APART void __impl_transfer(int amount)
{
    MARK("hot");
    if (amount > 1) {
        complain();
        MARK("cold");
        complain();
    }
}
void transfer(int amount) __attribute__((weak, alias("__impl_transfer")));

/* A label without a size, then code that has an unwind entry and no symbol. */
__asm__(".pushsection .text\n"
        ".globl sizeless\n"
        "sizeless: .cfi_startproc; nop; nop; nop; ret; .cfi_endproc\n"
        ".cfi_startproc; nop; nop; nop; ret; .cfi_endproc\n"
        ".popsection");

int main(int argc, char **argv)
{
    outer();
    hidden(7);
    transfer(rounds);
    return exported(argc) + (int)strlen(argv[0]) == atoi(getenv("HOME") ?: "");
}
