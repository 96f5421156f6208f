#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/interpreter_frames.h"
#include "diagnose/public_call.h"
#include "output/dump/dump.h"
#include "runtime/go/go.h"
#include "runtime/python/python.h"
#include "runtime/runtime.h"

#include <stdlib.h>

static void add_kernel_frames(struct dump_stack *stack, const struct session *session,
                              const struct session_thread *sampled)
{
    for (size_t i = 0; sampled && i < sampled->kernel_depth; i++) {
        const char *name = kernel_function_name(session->kernel, sampled->kernel_frames[i]);
        *APPEND(stack->frames, stack->depth) = (struct dump_frame){
            .function = text_printable(name),
            .full_name = text_printable(name),
            .module = text_copy(KERNEL_MODULE_NAME),
            .module_path = text_copy(KERNEL_MODULE_NAME),
            .module_kind = MODULE_KERNEL,
            .language = "kernel",
            .named = true,
        };
    }
}

static void add_calls(struct dump_stack *stack, const struct session_module *module, struct frame frame,
                      struct symbol_answer answer)
{
    for (size_t level = 0; level < answer.place_count; level++) {
        const struct symbol_place *place = &answer.places[level];
        *APPEND(stack->frames, stack->depth) = (struct dump_frame){
            .function = text_printable(place->function.name),
            .full_name = text_printable(place->function.full_name ?: place->function.name),
            .module = text_printable(path_base_name(module->path)),
            .module_path = text_printable(module->path),
            .module_kind = module->kind,
            .declared_in = place->function.file ? text_printable(place->function.file) : NULL,
            .file = place->file ? text_printable(place->file) : NULL,
            .line = place->line,
            .language = module->kind == MODULE_KERNEL ? "kernel" : runtime_language(frame),
            .address = module_is_listed(module->kind) ? 0 : frame.address,
            .inlined = level + 1 < answer.place_count,
            .named = place->function.named,
        };
    }
}

struct dump_stack dump_stack_create(const struct session *session, const struct dump_thread *thread,
                                    bool native)
{
    struct dump_stack stack = {.truncated = thread->truncated};
    bool is_in_call = thread->call.number != NO_SYSCALL;
    size_t depth = thread->depth;
    SCOPED(free_memory)
    struct frame *restored = restore_public_call(session, &thread->call, thread->frames, &depth);
    const struct frame *frames = restored ?: thread->frames;
    size_t public_frame =
        is_in_call && !session->kernel ? find_public_frame(session, frames, depth) : SIZE_MAX;
    add_kernel_frames(&stack, session, thread->sampled);
    SCOPED(free_memory) bool *hidden = native ? NULL : session_interpreter_frames(session, frames, depth);
    for (size_t i = 0; i < depth; i++) {
        if (hidden && hidden[i])
            continue;
        const struct session_module *module = &session->modules[frames[i].module];
        struct symbol_place brief;
        struct symbol_answer answer = native ? symbols_lookup_frame(module->symbols, frames[i])
                                             : lookup_briefly(session, frames[i], hidden, &brief);
        if (i == public_frame)
            stack.internal_count = stack.depth + answer.place_count - 1;
        add_calls(&stack, module, frames[i], answer);
    }
    return stack;
}

struct dump_stack dump_stack_of_tasks(const struct task_group *group)
{
    struct dump_stack stack = {0};
    for (const struct task_frame *frame = group->frames; frame < group->frames + group->depth; frame++) {
        SCOPED(free_memory) char *package = python_package_path(frame->file, NULL);
        char *name = text_format("%s (%s)", frame->function, path_base_name(frame->file));
        *APPEND(stack.frames, stack.depth) = (struct dump_frame){
            .function = name,
            .full_name = text_copy(name),
            .module = text_copy(path_base_name(package)),
            .module_path = text_copy(package),
            .module_kind = MODULE_PYTHON,
            .declared_in = text_copy(frame->file),
            .file = text_copy(frame->file),
            .line = (uint32_t)frame->line,
            .language = "python",
            .named = true,
        };
    }
    return stack;
}

struct dump_stack dump_stack_of_go(const struct go_program *program, const struct frame *frames, size_t depth)
{
    struct dump_stack stack = {0};
    for (size_t i = 0; i < depth; i++) {
        const struct session_module *module = &program->modules[frames[i].module];
        add_calls(&stack, module, frames[i], symbols_lookup_frame(module->symbols, frames[i]));
    }
    size_t internal = 0;
    while (internal < stack.depth && go_is_runtime_internal(stack.frames[internal].function))
        internal++;
    stack.internal_count = internal < stack.depth ? internal : 0;
    return stack;
}

void dump_frame_clear(struct dump_frame *frame)
{
    free(frame->function);
    free(frame->full_name);
    free(frame->module);
    free(frame->module_path);
    free(frame->file);
    free(frame->declared_in);
}

void dump_stack_clear(struct dump_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++)
        dump_frame_clear(&stack->frames[i]);
    free(stack->frames);
}
