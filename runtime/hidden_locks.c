#include "runtime/hidden_locks.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

const char other_python[] = "this Python", other_jvm[] = "this JVM";

static const struct {
    const char *name;
    const char *files[4]; /* without version or suffix */
} runtimes[] = {
    {".NET", {"libcoreclr", "mono-sgen", "libmonosgen"}},
    {"Erlang", {"beam"}},
    {"Go", {"libgo"}},
    {"Haskell", {"libHSrts"}},
    {other_jvm, {"libjvm", "libj9vm"}},
    {"Julia", {"libjulia-internal"}},
    {"Node.js", {"node", "nodejs", "libnode"}},
    {"Ruby", {"ruby", "libruby"}},
    {other_python, {"python", "libpython", "libpypy"}},
};

/* "ruby3.1" and "libruby-3.1.so" are Ruby's, but "node_exporter" is not Node's. */
static bool is_file_named(const char *file, const char *name)
{
    if (!text_starts_with(file, name))
        return false;
    const unsigned char *rest = (const unsigned char *)file + strlen(name);
    return !*rest || *rest == '.' || isdigit(rest[*rest == '-']);
}

const char *runtime_with_hidden_locks(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        for (const char *const *file = runtimes[i].files; *file; file++)
            if (is_file_named(path_base_name(path), *file))
                return runtimes[i].name;
    return NULL;
}
