/* Where a target's runtime has locks that cannot be seen, finding no cycle means little. */
#include "diagnose/verdict/findings.h"

#include "base/memory.h"
#include "base/scope.h"
#include "runtime/hidden_locks.h"

static unsigned kinds_of_frames(const struct diagnosis *diagnosis, const struct dump_process *process)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < process->thread_count; i++) {
        const struct dump_thread *thread = diagnosis->threads[process->threads[i]];
        for (size_t level = 0; level < thread->depth; level++)
            kinds |= 1U << thread->frames[level].kind % (CHAR_BIT * sizeof kinds);
    }
    return kinds;
}

static void add_runtimes(const struct diagnosis *diagnosis, const struct dump_process *process,
                         struct intern_table *names)
{
    unsigned kinds = kinds_of_frames(diagnosis, process);
    bool has_named = false, has_unnamed = false;
    for (size_t i = 0; i < process->thread_count; i++) {
        const struct dump_thread *thread = diagnosis->threads[process->threads[i]];
        for (size_t level = 0; level < thread->depth; level++) {
            const struct frame *frame = &thread->frames[level];
            if (level > 0 && frame->module == frame[-1].module && frame->kind == frame[-1].kind)
                continue;
            const char *name =
                runtime_with_hidden_locks(*frame, diagnosis->session->modules[frame->module].path, kinds);
            has_unnamed |= name == unnamed_runtime;
            if (name && name != unnamed_runtime) {
                intern_text(names, name);
                has_named = true;
            }
        }
    }
    if (has_unnamed && !has_named)
        intern_text(names, unnamed_runtime);
}

const char *describe_hidden_locks(struct dump_context *context)
{
    SCOPED(intern_clear) struct intern_table names = {0};
    for (size_t i = 0; i < context->process_count; i++)
        add_runtimes(context->diagnosis, context->processes[i], &names);
    const char *list = NULL;
    for (uint32_t id = 0; id < names.count; id++) {
        const char *name = intern_key(&names, id);
        list =
            list ? context_format(context, "%s%s %s", list, id + 1 < names.count ? "," : " and", name) : name;
    }
    return list ? context_format(context, ", but the locks of %s cannot be checked", list) : "";
}
