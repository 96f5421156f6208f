// Leaves frames in every way but by a return, between two traps. The argument says which way.
#include "trap.h"

#include <cstring>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <ucontext.h>
#endif

#define SEPARATE extern "C" __attribute__((noinline))

static volatile int sink;
static void (*volatile way_out)();

struct Guard {
    ~Guard()
    {
        sink = sink + 1;
    }
};

// Its size varies, so that it is found by its frame pointer.
SEPARATE void middle(int size)
{
#ifdef __EXCEPTIONS
    Guard guard;
#endif
    auto *buffer = static_cast<void (*volatile *)()>(__builtin_alloca(size + sizeof way_out));
    buffer[0] = way_out; // an address of code, as earlier calls leave them in a buffer
    way_out();
    sink = buffer[0] != nullptr;
}

#ifdef __EXCEPTIONS
SEPARATE void with_exception()
{
    way_out = [] { throw 1; };
    try {
        middle(sink % 64 + 1);
    } catch (int) {
        sink = sink + 1;
    }
}
#endif

SEPARATE void with_longjmp()
{
    static jmp_buf place;
    way_out = [] { longjmp(place, 1); };
    if (!setjmp(place))
        middle(sink % 64 + 1);
}

SEPARATE void with_siglongjmp()
{
    static sigjmp_buf place;
    signal(SIGUSR1, [](int) { siglongjmp(place, 1); });
    way_out = [] { kill(getpid(), SIGUSR1); };
    if (!sigsetjmp(place, 1))
        middle(sink % 64 + 1);
}

static void *builtin_place[5];

SEPARATE void leave_by_builtin()
{
    __builtin_longjmp(builtin_place, 1);
}

SEPARATE void with_builtin()
{
    way_out = leave_by_builtin;
    if (!__builtin_setjmp(builtin_place))
        middle(sink % 64 + 1);
}

#ifdef __GLIBC__
static ucontext_t first, second;

SEPARATE void with_setcontext()
{
    volatile bool is_back = false;
    way_out = [] { setcontext(&first); };
    getcontext(&first);
    if (!is_back) {
        is_back = true;
        middle(sink % 64 + 1);
    }
}

SEPARATE void with_swapcontext()
{
    static char stack[1 << 16];
    getcontext(&second);
    second.uc_stack = {stack, 0, sizeof stack};
    makecontext(
        &second, [] { middle(sink % 64 + 1); }, 0);
    way_out = [] {
        for (;;)
            swapcontext(&second, &first);
    };
    swapcontext(&first, &second);
    swapcontext(&first, &second);
}

// As coroutine libraries do it: the registers on the stack, and sp in an argument.
extern "C" void switch_stack(void **from, void *to);
#ifdef __aarch64__
enum { SAVED_WORDS = 12, START_WORD = 11 };
__asm__(".pushsection .text; .type switch_stack, @function; switch_stack:"
        "sub sp, sp, 96; stp x19, x20, [sp]; stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32];"
        "stp x25, x26, [sp, 48]; stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80];"
        "mov x2, sp; str x2, [x0]; mov sp, x1;"
        "ldp x19, x20, [sp]; ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]; ldp x25, x26, [sp, 48];"
        "ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]; add sp, sp, 96; ret;"
        ".size switch_stack, . - switch_stack; .popsection");
#else
enum { SAVED_WORDS = 8, START_WORD = 6 };
__asm__(".pushsection .text; .type switch_stack, @function; switch_stack:"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov %rsi, %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret;"
        ".size switch_stack, . - switch_stack; .popsection");
#endif

static void *first_sp, *second_sp;

SEPARATE void with_own_switch()
{
    alignas(16) static void *stack[1 << 13];
    void **top = stack + (1 << 13) - SAVED_WORDS; // the registers, and where to start
    getcontext(&second);
    second.uc_stack = {stack, 0, sizeof stack / 4};
    makecontext(
        &second, [] { middle(sink % 64 + 1); }, 0);
    top[START_WORD] = reinterpret_cast<void *>(+[] { setcontext(&second); });
    way_out = [] {
        for (;;)
            switch_stack(&second_sp, first_sp);
    };
    switch_stack(&first_sp, top);
    switch_stack(&first_sp, second_sp);
    sink = sink + 1;
}
#endif

static void run(const char *way)
{
    static const struct {
        const char *name;
        void (*function)();
    } ways[] = {
#ifdef __EXCEPTIONS
        {"exception", with_exception},
#endif
#ifdef __GLIBC__
        {"setcontext", with_setcontext}, {"swapcontext", with_swapcontext}, {"own", with_own_switch},
#endif
        {"longjmp", with_longjmp},       {"siglongjmp", with_siglongjmp},   {"builtin", with_builtin},
    };
    for (const auto &known : ways)
        if (strcmp(known.name, way) == 0)
            known.function();
}

int main(int, char **argv)
{
    // A cancelled thread is unwound as by an exception, and then makes a longjmp.
    if (strcmp(argv[1], "cancel") == 0) {
        pthread_cancel(pthread_self());
        way_out = pthread_testcancel;
        TRAP();
        middle(sink % 64 + 1);
    }
    run(argv[1]); // so that the dynamic linker has done its part
    TRAP();
    run(argv[1]);
    TRAP();
}
