/* A session's modules: their files are opened, closed and forgotten as the sampler says. */
#include "base/descriptors.h"
#include "base/text.h"
#include "sampler/session_internals.h"

#include <string.h>

static void open_module(struct session *session, const struct wire_module *message)
{
    struct fd_pair pair = {{-1, -1}};
    if (message->has_fd || message->has_root_fd)
        pair = channel_take_fds(&session->internals->channel);
    SCOPED(close_fd) int fd = message->has_fd ? pair.fds[0] : -1;
    SCOPED(close_fd) int root_fd = pair.fds[message->has_fd];
    struct module_file file = {
        message->kind,       (const char *)(message + 1),  fd, root_fd, message->inner_pid,
        .uid = message->uid, .obstacle = message->obstacle};
    struct session_module *module = &session->modules[message->id];
    symbols_destroy(module->symbols);
    module->is_closed = false;
    if (file.kind == MODULE_KERNEL) {
        session->kernel = kernel_symbols_create(message->id);
        module->symbols =
            symbols_create_without_file(file.path, "/proc/kallsyms has no symbol for that code");
        return;
    }
    bool has_room = file.kind == MODULE_UNREADABLE || module_is_listed(file.kind) || !descriptors_are_short();
    enum module_trouble trouble = has_room ? message->trouble : TROUBLE_NO_DESCRIPTOR;
    const char *advice = trouble == TROUBLE_SLOW ? "opening its file took too long"
                                                 : "too many files were open to read it; raise `ulimit -n`";
    module->symbols = trouble ? symbols_create_without_file(file.path, advice)
                              : symbols_create(&file, session->internals->search);
    module->trouble = trouble ?: module->trouble;
}

void session_apply_module(struct session *session, const struct wire_module *message)
{
    const struct session_listener *listener = &session->internals->listener;
    bool is_new = message->id == session->module_count;
    if (is_new)
        *APPEND(session->modules, session->module_count) = (struct session_module){0};
    struct session_module *module = &session->modules[message->id];
    bool replaces = module->is_forgotten;
    if (is_new || replaces) {
        free(module->path);
        *module = (struct session_module){message->kind, text_copy((const char *)(message + 1)),
                                          .symbols = module->symbols};
    }
    open_module(session, message);
    if (replaces && listener->module_replaced)
        listener->module_replaced(listener->context, message->id);
}

void session_apply_module_end(struct session *session, const uint32_t *id)
{
    const struct session_listener *listener = &session->internals->listener;
    struct session_module *module = &session->modules[*id];
    if (listener->module_closing)
        listener->module_closing(listener->context, *id);
    /* The command's last stacks need their names, and the run ends with it. */
    if (session->last_stacks.process_name)
        return;
    symbols_destroy(module->symbols);
    module->symbols = symbols_create_without_file(module->path, "it had been unloaded");
    module->is_closed = true;
}

/* Nothing may keep its id. */
void session_apply_module_forgotten(struct session *session, const uint32_t *id)
{
    session->modules[*id].is_forgotten = true;
    for (struct session_thread *thread = session->threads; thread < session->threads + session->thread_count;
         thread++)
        for (size_t i = 0; i < thread->depth; i++)
            if (thread->frames[i].module == *id)
                session_free_stack(thread);
    for (uint32_t index = 0; index < session->process_count; index++) {
        struct session_process *process = &session->processes[index];
        for (size_t i = process->load_count; i-- > 0;)
            if (process->loads[i].module == *id)
                process->loads[i] = process->loads[--process->load_count];
    }
}

void session_apply_module_trouble(struct session *session, const struct wire_module_trouble *message)
{
    session->modules[message->id].trouble = message->trouble;
}

/* A module takes the place of any that it overlaps, which has been unloaded. */
void session_apply_load(struct session *session, const struct wire_load *message)
{
    struct session_process *process = &session->processes[message->process];
    for (size_t i = process->load_count; i-- > 0;)
        if (process->loads[i].start < message->load.end && message->load.start < process->loads[i].end)
            process->loads[i] = process->loads[--process->load_count];
    *APPEND(process->loads, process->load_count) = message->load;
}

void session_apply_function(struct session *session, const struct wire_function *message)
{
    const char *name = (const char *)(message + 1), *full_name = strchr(name, '\0') + 1;
    const char *file = strchr(full_name, '\0') + 1;
    symbols_list_function(session->modules[message->module].symbols,
                          (struct symbol_function){name, full_name, *file ? file : NULL, message->line, true},
                          message->started_s);
}

void session_apply_map_stamp(struct session *session, const struct wire_map_stamp *message)
{
    symbols_set_stamp(session->modules[message->module].symbols, &message->stamp);
}
