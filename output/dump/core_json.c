#include "output/dump/core_json.h"

#include "base/scope.h"
#include "base/signal_name.h"
#include "base/text.h"

#include <inttypes.h>
#include <signal.h>

json_t *describe_signal_as_json(const struct diagnosis *diagnosis)
{
    struct core_signal signal =
        diagnosis->core ? diagnosis->core->signal : (struct core_signal){.number = diagnosis->signal};
    if (!signal.number)
        return json_null();
    bool has_address = signal.has_details && signal.code > 0 && signal.code != SI_KERNEL &&
                       (signal.number == SIGSEGV || signal.number == SIGBUS);
    bool has_sender = core_signal_was_sent(&signal) && signal.sender > 0;
    // clang-format off
    return json_pack("{si ss so? so? so? so?}",
                     "number", signal.number,
                     "name", signal_name(signal.number).text,
                     "tid", signal.tid ? json_integer(signal.tid) : NULL,
                     "code", signal.has_details ? json_integer(signal.code) : NULL,
                     "address", has_address ? json_sprintf("0x%" PRIx64, signal.address) : NULL,
                     "sender_pid", has_sender ? json_integer(signal.sender) : NULL);
    // clang-format on
}

static json_t *describe_file(const struct core_mapped_file *file)
{
    static const char *const matches[] = {
        [FILE_MATCHES_BUILD_ID] = "build_id",  [FILE_MATCHES_FIRST_PAGE] = "first_page",
        [FILE_MATCHES_LAYOUT] = "layout",      [FILE_IN_DOUBT] = "doubtful",
        [FILE_OF_OTHER_BUILD] = "other_build", [FILE_MISSING] = "missing",
    };
    SCOPED(free_memory) char *path = text_printable(file->path);
    SCOPED(free_memory) char *found_at = file->found_at ? text_printable(file->found_at) : NULL;
    return json_pack("{ss ss? ss sb ss?}", "path", path, "build_id", file->build_id, "match",
                     matches[file->match], "used", core_file_is_used(file), "found_at", found_at);
}

json_t *describe_core_as_json(const struct core_facts *core)
{
    if (!core)
        return json_null();
    json_t *files = json_array();
    for (size_t i = 0; i < core->file_count; i++)
        if (core->files[i].is_needed)
            json_array_append_new(files, describe_file(&core->files[i]));
    return json_pack("{ss sb sb so}", "written_by", core->is_from_kernel ? "kernel" : "debugger", "truncated",
                     core->size < core->whole_size, "lacks_threads", core->lacks_threads, "files", files);
}
