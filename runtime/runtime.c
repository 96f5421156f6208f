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
    [FRAME_NATIVE] = &native,         [FRAME_GENERATED] = &perf_map_runtime, [FRAME_GO] = &go_runtime,
    [FRAME_PYTHON] = &python_runtime, [FRAME_JAVA] = &hotspot_runtime,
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

bool runtime_of_vm_library(const char *path, unsigned *row)
{
    for (*row = 0; *row < COUNT_OF(runtimes); ++*row)
        if (runtimes[*row]->vm_library && strcmp(path_base_name(path), runtimes[*row]->vm_library) == 0)
            return true;
    return false;
}

struct vm_exports runtime_find_vm_exports(unsigned row, const struct elf_file *file)
{
    return runtimes[row]->find_vm_exports(file);
}

struct vm_walker *runtime_open_walker(unsigned row, const struct vm_host *host,
                                      const struct vm_exports *exports, uint64_t bias)
{
    return runtimes[row]->open_walker(host, exports, bias);
}

bool *runtime_find_hidden_frames(const struct shown_stack *stack)
{
    bool *hidden = NULL;
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        SCOPED(free_memory) bool *earlier = hidden;
        hidden = (runtimes[i]->find_hidden_frames ? runtimes[i]->find_hidden_frames(stack) : NULL)
                     ?: TAKE(earlier);
        for (size_t level = 0; earlier && level < stack->depth; level++)
            hidden[level] |= earlier[level];
    }
    return hidden;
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

bool is_runtime_package(enum module_kind kind, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (runtimes[i]->owns_module && runtimes[i]->owns_module(kind, path))
            return true;
    return false;
}
