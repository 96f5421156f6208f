/* Go's row in the table of runtimes. */
#include "runtime/go/go.h"

#include "base/text.h"
#include "runtime/go/table.h"

#include <ctype.h>

static enum runtime_wait wait_in(const char *function)
{
    return strcmp(function, "runtime.procyield") == 0 ? RUNTIME_SPINS
           : strstr(function, "runtime.lock")         ? RUNTIME_AWAITS_LOCK
           : strstr(function, "runtime.note")         ? RUNTIME_AWAITS_CONDITION
                                                      : RUNTIME_NO_WAIT;
}

bool go_is_runtime_function(const char *function)
{
    static const char *const prefixes[] = {"runtime.", "runtime/internal/", "internal/runtime/", NULL};
    return text_starts_with_any(function, prefixes);
}

bool go_is_runtime_internal(const char *function)
{
    static const char package[] = "runtime.";
    bool is_exported =
        text_starts_with(function, package) && isupper((unsigned char)function[strlen(package)]);
    return go_is_runtime_function(function) && !is_exported;
}

bool go_starts_runtime_goroutine(const char *function)
{
    return go_is_runtime_function(function) && strcmp(function, "runtime.main") != 0 &&
           strcmp(function, "runtime.corostart") != 0;
}

bool go_awaits_lock_in(const char *function)
{
    static const char *const prefixes[] = {"sync.runtime_SemacquireMutex", "sync.runtime_SemacquireRWMutex",
                                           "internal/sync.runtime_SemacquireMutex", NULL};
    return text_starts_with_any(function, prefixes);
}

bool go_is_standard_library(const char *function, const char *file, const char *runtime_file)
{
    size_t folder = path_base_name(runtime_file) - runtime_file, own = strlen("runtime/");
    if (folder > own)
        return strncmp(file, runtime_file, folder - own) == 0;
    /* With -trimpath, there is only the custom that other packages' paths begin with a domain. */
    return !text_starts_with(function, "main.") && file[strcspn(file, "./")] == '/';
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
                                   .owns_function = go_is_runtime_function,
                                   .owns_source = owns_source};
