/* Go's row in the table of runtimes. */
#include "base/text.h"
#include "runtime/go/table.h"

static enum runtime_wait wait_in(const char *function)
{
    return strcmp(function, "runtime.procyield") == 0 ? RUNTIME_SPINS
           : strstr(function, "runtime.lock")         ? RUNTIME_AWAITS_LOCK
           : strstr(function, "runtime.note")         ? RUNTIME_AWAITS_CONDITION
                                                      : RUNTIME_NO_WAIT;
}

static bool owns_function(const char *function)
{
    return text_starts_with(function, "runtime.");
}

static bool owns_source(const char *path)
{
    static const char *const folders[] = {"/usr/lib/go", "/usr/share/go", "/usr/local/go/", NULL};
    return text_starts_with_any(path, folders);
}

const struct runtime go_runtime = {.language = "go",
                                   .open_rules = go_open_rules,
                                   .open_names = go_open_names,
                                   .wait_in = wait_in,
                                   .owns_function = owns_function,
                                   .owns_source = owns_source};
