#include "aggregate/selection/system_code.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/runtime.h"

#include <string.h>

bool module_is_library(const struct profile_module *module)
{
    return text_ends_with(module->name, ".so") || strstr(module->name, ".so.");
}

/* Only libraries can be system code. A program is what the user chose to profile, wherever it is
 * installed. */
static bool is_system_module(const struct profile_module *module)
{
    static const char *const folders[] = {"/lib", "/usr/lib", "/usr/local/lib", NULL};
    static const char *const runtimes[] = {"[vdso]",  "[vsyscall]",   "ld-linux",  "ld-musl",     "libc.so",
                                           "libm.so", "libstdc++.so", "libc++.so", "libgcc_s.so", NULL};
    return text_starts_with_any(module->name, runtimes) ||
           (module_is_library(module) && text_starts_with_any(module->path, folders));
}

static bool is_reserved_name(const char *name)
{
    static const char *const prefixes[] = {"__", "_IO_", "_dl_", NULL};
    return is_runtime_name(name) || text_starts_with_any(name, prefixes) || strcmp(name, "_start") == 0 ||
           text_ends_with(name, "@plt");
}

bool *find_system_functions(const struct profile *profile)
{
    SCOPED(free_memory) bool *system_modules = allocate(profile->module_count, sizeof(bool));
    SCOPED(free_memory) bool *have_own_source = allocate(profile->module_count, sizeof(bool));
    for (uint32_t id = 0; id < profile->module_count; id++)
        system_modules[id] = is_system_module(&profile->modules[id]);

    bool *system = allocate(profile->function_count, sizeof(bool));
    for (uint32_t id = 0; id < profile->function_count; id++) {
        const struct profile_function *function = &profile->functions[id];
        if (function->module == NO_ID)
            continue;
        system[id] = system_modules[function->module] ||
                     (*function->file ? is_runtime_source(function->file) : is_reserved_name(function->name));
        have_own_source[function->module] |= !system[id] && *function->file;
    }
    /* In a program with debug information, a function that has none was linked in from a static library. */
    for (uint32_t id = 0; id < profile->function_count; id++) {
        const struct profile_function *function = &profile->functions[id];
        system[id] |= function->module != NO_ID && have_own_source[function->module] && !*function->file;
    }
    return system;
}
