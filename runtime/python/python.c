/* Python's row in the table of runtimes, and what reports need to know of its frames. */
#include "runtime/python/python.h"

#include "base/memory.h"
#include "base/text.h"
#include "runtime/runtime.h"

static const char frozen[] = "<frozen ";

/* Where the module's own part of a library's path begins, or NULL. */
static const char *after_library_folder(const char *path)
{
    static const char *const packages[] = {"site-packages/", "dist-packages/", NULL};
    const char *start = text_starts_with(path, frozen) ? path + strlen(frozen) : NULL;
    for (const char *folder = path, *end, *parent = ""; (end = strchr(folder, '/'));
         parent = folder, folder = end + 1) {
        bool is_in_lib = text_starts_with(parent, "lib/") || text_starts_with(parent, "lib64/");
        if (text_starts_with_any(folder, packages) || (is_in_lib && text_starts_with(folder, "python3")))
            start = end + 1;
    }
    return start;
}

bool python_is_library_path(const char *path)
{
    return after_library_folder(path) || strcmp(path, BUILT_IN_MODULE) == 0;
}

/* Where a dotted name begins in the path of its file, or NULL if it is not that file's. */
static const char *find_module_in(const char *file, const char *module)
{
    static const char *const endings[] = {"/__init__.py", ".py"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        SCOPED(free_memory) char *tail = text_format("/%s%s", module, endings[i]);
        for (char *at = tail; at <= tail + strlen(module); at++)
            *at = (char)(*at == '.' ? '/' : *at);
        if (text_ends_with(file, tail))
            return file + strlen(file) - strlen(tail) + 1;
    }
    return NULL;
}

char *python_package_path(const char *file, const char *module)
{
    const char *start = after_library_folder(file) ?: module ? find_module_in(file, module) : NULL;
    if (start && text_starts_with(file, frozen))
        return text_format("%s%.*s>", frozen, (int)strcspn(start, ".>"), start);
    return start ? text_format("%.*s", (int)(start - file + strcspn(start, "/")), file) : text_copy(file);
}

size_t python_name_length(const char *name, const char *file)
{
    SCOPED(free_memory) char *ending = text_format(" (%s)", path_base_name(file));
    return strlen(name) - (text_ends_with(name, ending) ? strlen(ending) : 0);
}

/* As "python3.13t" or "libpython3.11.so.1.0". A host's plugin, as uWSGI's "python311_plugin.so", is none. */
static bool is_interpreter_file(const char *path)
{
    const char *name = path_base_name(path);
    bool is_library = text_starts_with(name, "libpython");
    if (!is_library && !text_starts_with(name, "python"))
        return false;
    const char *version = strchr(name, 'n') + 1, *rest = version + strspn(version, "0123456789.dt");
    return is_library ? text_starts_with(rest, "so") : *rest == '\0' || *rest == ' ';
}

/* Under -X perf, each Python function is called through generated code that bears its name. */
static bool is_trampoline(const struct shown_stack *stack, size_t level, enum module_kind kind)
{
    return kind == MODULE_ANONYMOUS &&
           text_starts_with(stack->function_at(stack->context, level) ?: "", "py::");
}

/* In a program that has the interpreter linked in, the frames from the outermost call of its interface on are
 * the program's own. Gives the level of the first. */
static size_t find_host_frames(const struct shown_stack *stack, size_t level)
{
    static const char *const prefixes[] = {"Py", "_Py", NULL};
    for (size_t at = stack->depth; at-- > level;)
        if (text_starts_with_any(stack->function_at(stack->context, at) ?: "", prefixes))
            return at + 1;
    return level;
}

static bool *find_hidden_frames(const struct shown_stack *stack)
{
    size_t outer = 0;
    struct shown_module interpreter = {.id = NO_ID, .path = ""};
    /* Each run of Python frames comes just before the interpreter's frame that runs it. */
    for (size_t level = 0; level < stack->depth; level++) {
        struct shown_module module = stack->module_at(stack->context, level);
        if (module.kind == MODULE_PYTHON)
            outer = level + 1;
        else if (level == outer && outer > 0)
            interpreter = module;
    }
    if (outer == 0)
        return NULL;
    bool *hidden = allocate(stack->depth, sizeof *hidden);
    size_t end = is_interpreter_file(interpreter.path) ? stack->depth : find_host_frames(stack, outer);
    for (size_t level = 0; level < stack->depth; level++) {
        struct shown_module module = stack->module_at(stack->context, level);
        hidden[level] = module.kind != MODULE_PYTHON && level < end &&
                        (module.id == interpreter.id || (level >= outer && is_interpreter_file(module.path)));
        hidden[level] |= is_trampoline(stack, level, module.kind);
    }
    hide_thread_start(stack, outer, hidden);
    return hidden;
}

static bool is_library_module(enum module_kind kind, const char *path)
{
    (void)kind;
    return python_is_library_path(path) || text_starts_with(path_base_name(path), "libpython");
}

const struct runtime python_runtime = {.language = "python",
                                       .owns_source = python_is_library_path,
                                       .owns_module = is_library_module,
                                       .find_hidden_frames = find_hidden_frames};
