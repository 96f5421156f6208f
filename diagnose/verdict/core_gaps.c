/* Why a core's stacks may be short, or not to be trusted. */
#include "diagnose/verdict/core_findings.h"

#include "diagnose/verdict/finding_text.h"

#include <inttypes.h>

static void add_truncation(struct dump_context *context, const struct core_facts *core)
{
    struct finding *finding =
        finding_add(context, FINDING_CORE_GAP,
                    context_format(context, "The core is truncated: it has %" PRIu64 " of %" PRIu64 " bytes",
                                   core->size, core->whole_size));
    finding_detail(finding, core->lacks_threads
                                ? "threads are missing, so no wait was examined"
                                : "stacks in the missing part end early, and its locks show no holder");
    if (core->is_from_kernel)
        finding_detail(finding, "see `ulimit -c`, the free disk space, and the sizes in coredump.conf");
}

static void add_omitted_stacks(struct dump_context *context, size_t count)
{
    struct finding *finding = finding_add(
        context, FINDING_CORE_GAP,
        count == 1 ? "The core leaves out the stack of 1 thread"
                   : context_format(context, "The core leaves out the stacks of %zu threads", count));
    finding_detail(finding, "locks may be missing too; see /proc/PID/coredump_filter, which is usually 0x33");
}

/* NULL for a file that is known to be the right one. */
static const char *describe_file(struct dump_context *context, const struct core_mapped_file *file)
{
    const char *name =
        file->build_id ? context_format(context, "%s (build-id %s)", file->path, file->build_id) : file->path;
    switch (file->match) {
    case FILE_MISSING:
        return context_format(context, "%s was not found", name);
    case FILE_OF_OTHER_BUILD:
        return context_format(context, "%s: %s is of another build, and is not used", name, file->found_at);
    case FILE_IN_DOUBT:
        return context_format(context, "%s may have changed, and is not used; the core lacks its build-id",
                              name);
    case FILE_MATCHES_LAYOUT:
        return context_format(context, "%s is used since its age and layout fit; the core lacks its build-id",
                              name);
    case FILE_MATCHES_FIRST_PAGE:
        return context_format(context, "%s is used since its first page fits; it has no build-id",
                              file->found_at);
    default:
        return NULL;
    }
}

static void add_files(struct dump_context *context, const struct core_facts *core, bool are_used)
{
    struct finding *finding = NULL;
    for (size_t i = 0; i < core->file_count; i++) {
        const struct core_mapped_file *file = &core->files[i];
        const char *text =
            file->is_needed && core_file_is_used(file) == are_used ? describe_file(context, file) : NULL;
        if (text && !finding)
            finding =
                finding_add(context, FINDING_CORE_GAP,
                            are_used ? "Some files could not be checked by their build-id"
                                     : "Some files of the process are missing, so stacks may end early");
        if (text)
            finding_detail(finding, text);
    }
}

void add_core_gaps(struct dump_context *context)
{
    const struct core_facts *core = context->target->core;
    if (!core)
        return;
    if (core->size < core->whole_size)
        add_truncation(context, core);
    if (core->omitted_stack_count)
        add_omitted_stacks(context, core->omitted_stack_count);
    if (core->lacks_file_list)
        finding_add(context, FINDING_CORE_GAP,
                    "The core does not list the mapped files, so its stacks have no names");
    add_files(context, core, false);
    add_files(context, core, true);
}
