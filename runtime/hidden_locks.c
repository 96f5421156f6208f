#include "runtime/hidden_locks.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/runtime.h"

#include <ctype.h>

const char unnamed_runtime[] = "its runtime";

static const struct {
    const char *name;
    const char *files[4]; /* the names of its program and library, without version or suffix */
    unsigned kind;        /* or else the kind of its frames */
    unsigned read_kinds;  /* frames of these kinds show that the version is one whose locks we do see */
} runtimes[] = {
    {"Go", .kind = FRAME_GO},
    {"Java", .files = {"libjvm", "libj9vm"}},
    {"Node.js", .files = {"node", "nodejs", "libnode"}},
    {".NET", .files = {"libcoreclr", "mono-sgen", "libmonosgen"}},
    {"Ruby", .files = {"ruby", "libruby"}},
    {"Erlang", .files = {"beam"}},
    {"Julia", .files = {"libjulia-internal"}},
    {"this Python", .files = {"python", "libpython", "libpypy"}, .read_kinds = 1U << FRAME_PYTHON},
    {unnamed_runtime, .kind = FRAME_GENERATED, .read_kinds = 1U << FRAME_PYTHON},
};

/* "ruby3.1" and "libruby-3.1.so" are Ruby's, but "node_exporter" is not Node's. */
static bool is_file_named(const char *file, const char *name)
{
    if (!text_starts_with(file, name))
        return false;
    const unsigned char *rest = (const unsigned char *)file + strlen(name);
    return !*rest || *rest == '.' || isdigit(rest[*rest == '-']);
}

const char *runtime_with_hidden_locks(struct frame frame, const char *path, unsigned kinds_seen)
{
    const char *file = path_base_name(path);
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        bool matches = frame.kind != FRAME_NATIVE && frame.kind == runtimes[i].kind;
        for (const char *const *name = runtimes[i].files; *name && frame.kind == FRAME_NATIVE; name++)
            matches |= is_file_named(file, *name);
        if (matches && !(kinds_seen & runtimes[i].read_kinds))
            return runtimes[i].name;
    }
    return NULL;
}
