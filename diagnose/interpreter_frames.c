#include "diagnose/interpreter_frames.h"

#include "diagnose/classify_wait.h"
#include "runtime/runtime.h"

struct session_stack {
    const struct session *session;
    const struct frame *frames;
};

static struct shown_module module_at(const void *context, size_t level)
{
    const struct session_stack *stack = context;
    uint32_t id = stack->frames[level].module;
    return (struct shown_module){id, stack->session->modules[id].kind, stack->session->modules[id].path};
}

static const char *function_at(const void *context, size_t level)
{
    const struct session_stack *stack = context;
    struct frame frame = stack->frames[level];
    return symbols_function_name(stack->session->modules[frame.module].symbols, frame.address);
}

bool *session_interpreter_frames(const struct session *session, const struct frame *frames, size_t depth)
{
    return runtime_find_hidden_frames(
        &(struct shown_stack){depth, module_at, function_at, &(struct session_stack){session, frames}});
}

struct symbol_answer lookup_briefly(const struct session *session, struct frame frame, bool has_script,
                                    struct symbol_place *place)
{
    const struct session_module *module = &session->modules[frame.module];
    bool is_brief = (has_script && is_runtime_module(module->path)) ||
                    runtime_of_vm_library(module->path, &(unsigned){0});
    const char *name = is_brief ? symbols_function_name(module->symbols, frame.address) : NULL;
    if (!name)
        return symbols_lookup_frame(module->symbols, frame);
    *place = (struct symbol_place){.function = {name, name, .named = true}};
    return (struct symbol_answer){place, .place_count = 1};
}
