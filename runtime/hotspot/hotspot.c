/* HotSpot's row in the table of runtimes. */
#include "runtime/hotspot/hotspot.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/hotspot/exports.h"
#include "runtime/hotspot/walker.h"
#include "runtime/runtime.h"

/* `separator` is "." in a package's name, and "/" in a source's path. */
static bool is_library_package(const char *name, char separator)
{
    static const char *const packages[] = {"java", "javax", "jdk", "sun", "com.sun", "scala", "kotlin"};
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        const char *wanted = packages[i], *at = name;
        for (; *wanted && *at == (*wanted == '.' ? separator : *wanted); wanted++)
            at++;
        if (!*wanted && (!*at || *at == separator))
            return true;
    }
    return false;
}

static bool is_library_source(const char *path)
{
    return is_library_package(path, '/') &&
           (text_ends_with(path, ".java") || text_ends_with(path, ".scala") || text_ends_with(path, ".kt"));
}

static bool is_vm(enum module_kind kind, const char *path)
{
    return strcmp(path_base_name(path), kind == MODULE_JAVA ? HOTSPOT_STUB_MODULE : HOTSPOT_LIBRARY) == 0;
}

/* Other programs have libraries of such names too. A JDK keeps its own under "lib". */
static bool is_jdk_library(const char *path)
{
    static const char *const names[] = {"libextnet.so",         "libinstrument.so", "libjava.so",
                                        "libjimage.so",         "libjli.so",        "libmanagement.so",
                                        "libmanagement_ext.so", "libnet.so",        "libnio.so",
                                        "libverify.so",         "libzip.so"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(path_base_name(path), names[i]) == 0)
            return strstr(path, "/lib/");
    return false;
}

static bool is_library_module(enum module_kind kind, const char *path)
{
    return is_vm(kind, path) || (kind == MODULE_JAVA ? is_library_package(path, '.') : is_jdk_library(path));
}

static bool is_launcher(const char *path)
{
    return strcmp(path_base_name(path), "libjli.so") == 0;
}

static bool *find_hidden_frames(const struct shown_stack *stack)
{
    size_t outer = 0;
    bool is_in_jvm = false;
    for (size_t level = 0; level < stack->depth; level++) {
        struct shown_module module = stack->module_at(stack->context, level);
        is_in_jvm |= is_vm(module.kind, module.path) || is_launcher(module.path);
        if (module.kind == MODULE_JAVA && !is_vm(module.kind, module.path))
            outer = level + 1;
    }
    if (outer == 0)
        return is_in_jvm ? allocate(stack->depth, sizeof(bool)) : NULL;
    bool *hidden = allocate(stack->depth, sizeof *hidden);
    for (size_t level = 0; level < stack->depth; level++) {
        struct shown_module module = stack->module_at(stack->context, level);
        hidden[level] = is_vm(module.kind, module.path) || (level >= outer && is_launcher(module.path));
    }
    hide_thread_start(stack, outer, hidden);
    return hidden;
}

const struct runtime hotspot_runtime = {.language = "java",
                                        .owns_source = is_library_source,
                                        .owns_module = is_library_module,
                                        .find_hidden_frames = find_hidden_frames,
                                        .vm_library = HOTSPOT_LIBRARY,
                                        .find_vm_exports = hotspot_exports_find,
                                        .open_walker = hotspot_walker_open};
