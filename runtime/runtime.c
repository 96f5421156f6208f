#include "runtime/runtime.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

/* C, C++, Rust and the other compiled languages need nothing but their libraries told from the user's code.
 */

static bool is_native_library_function(const char *function)
{
    static const char *const prefixes[] = {"std::", "core::", "alloc::", "Stdlib.", NULL};
    return text_starts_with_any(function, prefixes);
}

static bool is_native_library_source(const char *path)
{
    static const char *const folders[] = {"/usr/include/", "/usr/local/include/", "/usr/lib/gcc/",
                                          "/usr/lib/llvm", "/usr/lib/clang/",     "/usr/src/rustc",
                                          "/rustc/",       "/rust/deps/",         "/usr/lib/ldc/",
                                          "/usr/lib/nim/", "/usr/lib/crystal/",   NULL};
    return text_starts_with_any(path, folders) || strstr(path, "/include/c++/") ||
           strstr(path, "/.cargo/registry/");
}

static const struct runtime native = {.owns_function = is_native_library_function,
                                      .owns_source = is_native_library_source};

/* A frame's kind is the number of its row. */
static const struct runtime *const runtimes[] = {
    [FRAME_NATIVE] = &native,
    [FRAME_GENERATED] = &perf_map_runtime,
    [FRAME_GO] = &go_runtime,
    [FRAME_PYTHON] = &python_runtime,
};

const char *runtime_language(struct frame frame)
{
    return (frame.kind < COUNT_OF(runtimes) ? runtimes[frame.kind]->language : NULL) ?: "native";
}

struct rule_source *runtime_open_rules(const struct elf_file *file)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        struct rule_source *source = runtimes[i]->open_rules ? runtimes[i]->open_rules(file) : NULL;
        if (source) {
            source->frame_kind = (uint8_t)i;
            return source;
        }
    }
    return NULL;
}

struct name_source *runtime_open_names(const struct name_source_input *module)
{
    struct name_source *source = NULL;
    for (size_t i = 0; i < COUNT_OF(runtimes) && !source; i++)
        source = runtimes[i]->open_names ? runtimes[i]->open_names(module) : NULL;
    return source;
}

enum runtime_wait runtime_wait_in(const char *function)
{
    enum runtime_wait wait = RUNTIME_NO_WAIT;
    for (size_t i = 0; i < COUNT_OF(runtimes) && wait == RUNTIME_NO_WAIT; i++)
        wait = runtimes[i]->wait_in ? runtimes[i]->wait_in(function) : RUNTIME_NO_WAIT;
    return wait;
}

bool is_runtime_name(const char *function)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (runtimes[i]->owns_function && runtimes[i]->owns_function(function))
            return true;
    return false;
}

bool is_runtime_source(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (runtimes[i]->owns_source && runtimes[i]->owns_source(path))
            return true;
    return false;
}
