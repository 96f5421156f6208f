#include "runtime/hidden_locks.h"

#include "base/memory.h"
#include "base/text.h"

#include <fnmatch.h>

const char other_python[] = "this Python", other_jvm[] = "this JVM";

/* The patterns are narrow, since "node_exporter" and a Python extension "node.abi3.so" are not Node's. */
static const struct {
    const char *name;
    const char *files[5];
} runtimes[] = {
    {".NET", {"libcoreclr.so", "mono-sgen", "libmonosgen-*"}},
    {"Erlang", {"beam.smp"}},
    {"Go", {"libgo.so.*"}},
    {other_jvm, {"libjvm.so"}},
    {"Julia", {"libjulia-internal.so*"}},
    {"Node.js", {"node", "nodejs", "node-[0-9]*", "libnode.so*"}},
    {"Ruby", {"ruby", "ruby[0-9]*", "libruby[-.0-9]*"}},
    {other_python, {"python", "python[0-9]*", "libpython[0-9]*", "libpypy*"}},
};

const char *runtime_with_hidden_locks(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        for (const char *const *file = runtimes[i].files; *file; file++)
            if (fnmatch(*file, path_base_name(path), 0) == 0)
                return runtimes[i].name;
    return NULL;
}
