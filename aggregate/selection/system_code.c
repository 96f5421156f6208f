#include "aggregate/selection/system_code.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "diagnose/wait_internals.h"
#include "runtime/runtime.h"

#include <string.h>

bool module_is_library(const struct profile_module *module)
{
    return module->kind != MODULE_JAVA &&
           (text_ends_with(module->name, ".so") || strstr(module->name, ".so."));
}

/* Only libraries and the kernel can be system code. A program is what the user chose to profile, wherever it
 * is installed. */
bool module_is_system(const struct profile_module *module)
{
    static const char *const folders[] = {"/lib", "/usr/lib", "/usr/local/lib", NULL};
    static const char *const runtimes[] = {
        "[vdso]",        "[vsyscall]", "ld-linux",     "ld-musl",   "libc.so",     "libc-2.", "libpthread.so",
        "libpthread-2.", "libm.so",    "libstdc++.so", "libc++.so", "libgcc_s.so", NULL};
    return module->kind == MODULE_KERNEL || text_starts_with_any(module->name, runtimes) ||
           is_runtime_package(module->kind, module->path) ||
           (module_is_library(module) && text_starts_with_any(module->path, folders));
}

/* The standard libraries' functions that do nothing but call a lambda or a closure. Without debug information
 * they stand for it, since it was inlined there. */
static bool only_calls_lambda(const struct profile_function *function)
{
    static const char *const callers[] = {"std::_Function_handler::_M_invoke",
                                          "std::thread::_State_impl::_M_run",
                                          "std::__function::__func::operator()", "std::__thread_proxy", NULL};
    if (text_ends_with(function->name, "::__rust_begin_short_backtrace"))
        return true;
    return text_starts_with_any(function->name, callers) &&
           (strstr(function->full_name, "{lambda(") || strstr(function->full_name, "$_"));
}

/* Rust's <alloc::vec::Vec<T> as app::Audit>::audit is the code of whoever wrote the trait. */
static bool implements_own_trait(const char *full_name)
{
    int depth = 0;
    for (const char *at = full_name; *full_name == '<' && *at; at++) {
        depth += (*at == '<') - (*at == '>' && at[-1] != '-');
        if (depth == 0)
            break;
        if (depth == 1 && text_starts_with(at, " as "))
            return !is_runtime_name(at + strlen(" as "));
    }
    return false;
}

static bool has_system_name(const struct profile_function *function)
{
    static const char *const prefixes[] = {"__", "_IO_", "_dl_", NULL};
    const char *name = function->name;
    if (is_runtime_name(name))
        return !only_calls_lambda(function) && !implements_own_trait(function->full_name);
    return text_starts_with_any(name, prefixes) || strcmp(name, "_start") == 0 ||
           text_ends_with(name, "@plt") || strcmp(name, SIGNAL_FRAME_NAME) == 0 ||
           is_thread_library_function(name);
}

const char **find_function_files(const struct profile *profile)
{
    const char **files = (const char **)allocate(profile->function_count, sizeof *files);
    for (uint32_t id = 0; id < profile->function_count; id++)
        files[id] = *profile->functions[id].file ? profile->functions[id].file : NULL;
    for (uint32_t id = 0; id < profile->location_count; id++) {
        const struct location *location = &profile->locations[id];
        for (uint32_t i = 0; i < location->place_count; i++) {
            const struct place *place = &location->places[i];
            if (!files[place->function] && *place->file)
                files[place->function] = place->file;
        }
    }
    return files;
}

static bool is_system_code(const struct profile_function *function, const char *file)
{
    if (file && is_runtime_source(file))
        return true;
    return !*function->file && has_system_name(function);
}

bool *find_system_functions(const struct profile *profile)
{
    SCOPED(free_memory) bool *system_modules = allocate(profile->module_count, sizeof(bool));
    SCOPED(free_memory) bool *have_own_source = allocate(profile->module_count, sizeof(bool));
    for (uint32_t id = 0; id < profile->module_count; id++)
        system_modules[id] = module_is_system(&profile->modules[id]);

    SCOPED(free_memory) const char **files = find_function_files(profile);
    bool *system = allocate(profile->function_count, sizeof(bool));
    for (uint32_t id = 0; id < profile->function_count; id++) {
        const struct profile_function *function = &profile->functions[id];
        if (function->module == NO_ID)
            continue;
        system[id] = system_modules[function->module] || is_system_code(function, files[id]);
        have_own_source[function->module] |= !system[id] && *function->file;
    }
    /* In a program with debug information, a function that has none was linked in from a static library. */
    for (uint32_t id = 0; id < profile->function_count; id++) {
        const struct profile_function *function = &profile->functions[id];
        system[id] |= function->module != NO_ID && have_own_source[function->module] && !files[id] &&
                      profile->modules[function->module].kind != MODULE_JAVA;
    }
    return system;
}
