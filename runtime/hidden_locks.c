#include "runtime/hidden_locks.h"

#include "base/memory.h"

#include <fnmatch.h>

const char other_python[] = "this Python", other_jvm[] = "this JVM";

/* The patterns are narrow, since "node_exporter" and a Python extension "node.abi3.so" are not Node's. */
static const struct {
    const char *name;
    const char *patterns[SIGN_COUNT][5];
} runtimes[] = {
    {".NET", {[SIGN_FILE] = {"libcoreclr.so", "mono-sgen", "libmonosgen-*"}}},
    {"Erlang", {[SIGN_FILE] = {"beam.smp"}}},
    {"Go", {[SIGN_FILE] = {"libgo.so.*"}}},
    {"Haskell",
     {[SIGN_FILE] = {"libHSrts*"}, [SIGN_FUNCTION] = {"scheduleWaitThread"}, [SIGN_THREAD] = {"ghc_ticker"}}},
    {other_jvm, {[SIGN_FILE] = {"libjvm.so", "libj9vm*.so", "libj9thr*.so"}}},
    {"Julia", {[SIGN_FILE] = {"libjulia-internal.so*"}}},
    {"Node.js", {[SIGN_FILE] = {"node", "nodejs", "node-[0-9]*", "libnode.so*"}}},
    {"OpenMP", {[SIGN_FILE] = {"libgomp.so*", "libomp.so*", "libiomp5.so"}}},
    {"Perl", {[SIGN_FUNCTION] = {"Perl_pp_*", "Perl_runops_*"}}},
    {"Ruby", {[SIGN_FILE] = {"ruby", "ruby[0-9]*", "libruby[-.0-9]*"}}},
    {"Rust", {[SIGN_FUNCTION] = {"std::*::__rust_begin_short_backtrace", "std::sys::*futex*"}}},
    {other_python, {[SIGN_FILE] = {"python", "python[0-9]*", "libpython[0-9]*", "libpypy*"}}},
};

const char *runtime_with_hidden_locks(enum runtime_sign sign, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        for (const char *const *pattern = runtimes[i].patterns[sign]; *pattern; pattern++)
            if (fnmatch(*pattern, name, 0) == 0)
                return runtimes[i].name;
    return NULL;
}
