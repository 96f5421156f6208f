/* Where a target's runtime has locks that cannot be seen, finding no cycle means little. */
#include "diagnose/verdict/findings.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/go/go.h"
#include "runtime/hidden_locks.h"
#include "runtime/runtime.h"

/* Go before 1.18 has native frames, and is known by the function in which its idle threads wait. */
static const char *runtime_of_frame(const struct session *session, const struct frame *frame, bool is_leaf)
{
    const struct session_module *module = &session->modules[frame->module];
    if (frame->kind != FRAME_NATIVE || is_runtime_module(module->path))
        return frame->kind == FRAME_GO ? "Go" : NULL;
    const char *by_file = runtime_with_hidden_locks(SIGN_FILE, path_base_name(module->path));
    if (by_file)
        return by_file;
    const char *function = symbols_function_name(module->symbols, frame->address) ?: "";
    return is_leaf && go_is_runtime_function(function) ? "Go"
                                                       : runtime_with_hidden_locks(SIGN_FUNCTION, function);
}

/* It is not enough that a JVM's tables can be read: those of Zero can, but it keeps its frames elsewhere. */
static bool has_java_frames(const struct diagnosis *diagnosis, pid_t pid)
{
    for (size_t i = 0; i < diagnosis->thread_count; i++) {
        const struct dump_thread *thread = diagnosis->threads[i];
        for (size_t level = 0; thread->pid == pid && level < thread->depth; level++)
            if (diagnosis->session->modules[thread->frames[level].module].kind == MODULE_JAVA)
                return true;
    }
    return false;
}

/* Gives whether the thread is in generated code, which shows a runtime that may have no name here. */
static bool add_runtimes(const struct diagnosis *diagnosis, const struct dump_thread *thread,
                         struct intern_table *names)
{
    const struct session *session = diagnosis->session;
    const struct session_process *process =
        thread->sampled ? &session->processes[thread->sampled->process] : NULL;
    bool is_known_python = process && process->python.layout.minor;
    bool is_known_jvm = process && process->vm.bias && has_java_frames(diagnosis, thread->pid);
    bool is_generated = false;
    for (size_t level = 0; level < thread->depth; level++) {
        const struct frame *frame = &thread->frames[level];
        const char *name = runtime_of_frame(session, frame, level == 0);
        if (name && !(is_known_python && name == other_python) && !(is_known_jvm && name == other_jvm))
            intern_text(names, name);
        is_generated |= frame->kind == FRAME_GENERATED;
    }
    return is_generated && !is_known_python && !is_known_jvm;
}

/* What is hidden even in a JVM that we can read. The first virtual thread starts a thread of this name. */
static void add_java_locks(const struct dump_thread *thread, struct intern_table *names)
{
    if (thread->wait.kind == WAIT_OTHER_LOCK && thread->wait.heap_is_unread)
        intern_text(names, "java.util.concurrent");
    if (text_starts_with(thread->name, "VirtualThread-u"))
        intern_text(names, "virtual threads");
}

const char *describe_hidden_locks(struct dump_context *context)
{
    const struct diagnosis *diagnosis = context->diagnosis;
    SCOPED(intern_clear) struct intern_table names = {0};
    bool has_generated_code = false;
    for (size_t i = 0; i < diagnosis->group_count; i++)
        has_generated_code |= add_runtimes(diagnosis, diagnosis->groups[i].threads[0], &names);
    if (has_generated_code && names.count == 0)
        intern_text(&names, "its runtime");
    bool has_unknown_wait = false;
    for (size_t i = 0; i < diagnosis->thread_count && diagnosis->threads[i]->is_target; i++) {
        const struct dump_thread *thread = diagnosis->threads[i];
        const char *name = runtime_with_hidden_locks(SIGN_THREAD, thread->name);
        if (name)
            intern_text(&names, name);
        add_java_locks(thread, &names);
        has_unknown_wait |= thread->wait.kind == WAIT_FUTEX;
    }
    /* Any runtime's locks end in a futex, whether or not we know that runtime. */
    if (has_unknown_wait && names.count == 0)
        intern_text(&names, "an unknown kind");
    const char *list = NULL;
    for (uint32_t id = 0; id < names.count; id++) {
        const char *name = intern_key(&names, id);
        list =
            list ? context_format(context, "%s%s %s", list, id + 1 < names.count ? "," : " and", name) : name;
    }
    return list ? context_format(context, ", but the locks of %s cannot be checked", list) : "";
}
