#include "runtime/shown_stack.h"

#include "base/text.h"

static bool is_c_library(const char *path)
{
    static const char *const prefixes[] = {"libc.so", "libc-2.", "libpthread", "ld-musl", "ld-linux", NULL};
    return text_starts_with_any(path_base_name(path), prefixes);
}

void hide_thread_start(const struct shown_stack *stack, size_t outer, bool *hidden)
{
    for (size_t level = outer; level < stack->depth; level++)
        if (!hidden[level] && !is_c_library(stack->module_at(stack->context, level).path))
            return;
    for (size_t level = outer; level < stack->depth; level++)
        hidden[level] = true;
}
