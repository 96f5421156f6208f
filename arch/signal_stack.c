#include "arch/signal_stack.h"

#include <stddef.h>
#include <string.h>
#include <ucontext.h>

bool context_enters_signal_stack(const struct memory_copy *stack, size_t at, uint64_t sp)
{
    ucontext_t context;
    memcpy(&context, stack->bytes + at, offsetof(ucontext_t, uc_mcontext));
    uint64_t base = (uint64_t)context.uc_stack.ss_sp, size = context.uc_stack.ss_size;
    return !context.uc_link && stack->address + at - base < size && sp - base >= size;
}
