#include "runtime/perf_map/jit_names.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/demangle.h"

#include <stdlib.h>
#include <string.h>

static const char *keep(struct intern_table *texts, const char *start, const char *end)
{
    return intern_key(texts, intern(texts, start, end - start, NULL));
}

/* The colon of a final ":123", or `end`. */
static const char *before_number(const char *start, const char *end)
{
    const char *at = end;
    while (at > start && at[-1] >= '0' && at[-1] <= '9')
        at--;
    return at < end && at > start && at[-1] == ':' ? at - 1 : end;
}

static const char *after_v8_kind(const char *name)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts_with(name, kinds[i]))
            return name + strlen(kinds[i]) + strspn(name + strlen(kinds[i]), "*~^+'");
    return NULL;
}

/* "parse /srv/app.js:12:3". Both the name and the path can have spaces. */
static void read_v8(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    const char *space = strstr(name, " /") ?: strstr(name, " file:///") ?: strrchr(name, ' ');
    SCOPED(free_memory) char *full_name = text_format("%s%s", space == name ? "(anonymous)" : "", name);
    function->full_name = function->name = intern_text(texts, full_name);
    if (!space)
        return;
    function->name = keep(texts, full_name, full_name + strlen(full_name) - strlen(space));
    const char *path = space + 1 + (text_starts_with(space + 1, "file:///") ? strlen("file://") : 0);
    const char *colon = before_number(path, before_number(path, path + strlen(path)));
    if (*colon == ':') {
        function->file = keep(texts, path, colon);
        function->line = strtoul(colon + 1, NULL, 10);
    }
}

/* "int com.example.Parser.next(java.lang.String, int)" */
static void read_java(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    const char *space = strchr(name, ' '), *open = strchr(name, '(');
    if (space && open && space < open && !memchr(space + 1, ' ', open - space - 1) &&
        memchr(space, '.', open - space))
        function->name = keep(texts, space + 1, open);
}

/* "py::parse:/srv/app.py" */
static void read_python(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    const char *colon = strchr(name + strlen("py::"), ':');
    if (colon) {
        function->name = keep(texts, name, colon);
        function->file = intern_text(texts, colon + 1);
    }
}

struct symbol_function function_from_jit_name(struct intern_table *texts, const char *name)
{
    if (is_mangled(name))
        return function_from_symbol(texts, name);
    struct symbol_function function = {.full_name = intern_text(texts, name), .named = true};
    function.name = function.full_name;
    const char *v8_name = after_v8_kind(name);
    if (v8_name && v8_name[strspn(v8_name, " ")])
        read_v8(&function, texts, v8_name);
    else if (text_starts_with(name, "py::"))
        read_python(&function, texts, name);
    else if (text_ends_with(name, ")"))
        read_java(&function, texts, name);
    return function;
}
