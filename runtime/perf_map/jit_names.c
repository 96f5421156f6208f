#include "runtime/perf_map/jit_names.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "symbols/demangle.h"

#include <stdlib.h>
#include <string.h>

static const char *keep(struct intern_table *texts, const char *start, const char *end)
{
    return intern_key(texts, intern(texts, start, end - start, NULL));
}

/* The separator before a final number, as the colon of ":123"; or `end`. */
static const char *before_number(const char *start, const char *end, char separator)
{
    const char *at = end;
    while (at > start && at[-1] >= '0' && at[-1] <= '9')
        at--;
    return at < end && at > start && at[-1] == separator ? at - 1 : end;
}

/* Skips the kind of code and the mark of its tier, as in "JS:*". */
static const char *after_v8_kind(const char *name)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_starts_with(name, kinds[i]))
            return name + strlen(kinds[i]) + strspn(name + strlen(kinds[i]), "*~^+'");
    return NULL;
}

/* "JS:fib-3-turbofan", with the function's index and tier. */
static bool read_webassembly(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    name = after_v8_kind(name);
    if (!name || !(text_ends_with(name, "-liftoff") || text_ends_with(name, "-turbofan")))
        return false;
    const char *tier = strrchr(name, '-');
    function->full_name = keep(texts, name, tier);
    function->name = keep(texts, name, before_number(name, tier, '-'));
    return true;
}

/* "JS:*parse /srv/app.js:12:3". Both the name and the path can have spaces. */
static bool read_javascript(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    name = after_v8_kind(name);
    if (!name || !name[strspn(name, " ")])
        return false;
    const char *space = strstr(name, " /") ?: strstr(name, " file:///") ?: strrchr(name, ' ');
    SCOPED(free_memory) char *full_name = text_format("%s%s", space == name ? "(anonymous)" : "", name);
    function->full_name = function->name = intern_text(texts, full_name);
    if (!space)
        return true;
    function->name = keep(texts, full_name, full_name + strlen(full_name) - strlen(space));
    const char *path = space + 1 + (text_starts_with(space + 1, "file:///") ? strlen("file://") : 0);
    const char *colon = before_number(path, before_number(path, path + strlen(path), ':'), ':');
    if (*colon == ':') {
        function->file = keep(texts, path, colon);
        function->line = strtoul(colon + 1, NULL, 10);
    }
    return true;
}

/* "int com.example.Parser.next(java.lang.String, int)", for every tier. */
static bool read_java(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    const char *space = strchr(name, ' '), *open = strchr(name, '(');
    if (!text_ends_with(name, ")") || !space || !open || open < space ||
        memchr(space + 1, ' ', open - space - 1) || !memchr(space, '.', open - space))
        return false;
    function->name = keep(texts, space + 1, open);
    return true;
}

/* "py::parse:/srv/app.py". The prefix stays, to tell it from the interpreter's functions around it. */
static bool read_python(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    const char *colon = text_starts_with(name, "py::") ? strchr(name + strlen("py::"), ':') : NULL;
    if (!colon)
        return false;
    function->name = keep(texts, name, colon);
    function->file = intern_text(texts, colon + 1);
    return true;
}

/* Skips a prefix and the number of a trace, as in "TRACE_12". NULL without that prefix. */
static const char *after_trace_number(const char *name, const char *prefix)
{
    return text_starts_with(name, prefix)
               ? name + strlen(prefix) + strspn(name + strlen(prefix), "0123456789-")
               : NULL;
}

/* "TRACE_12::app.lua:34". It tells where a trace starts, and not in which function. */
static bool read_luajit(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    name = after_trace_number(name, "TRACE_");
    if (!name || !text_starts_with(name, "::"))
        return false;
    name += strlen("::");
    const char *colon = before_number(name, name + strlen(name), ':');
    if (!*colon)
        return false;
    function->full_name = intern_text(texts, name);
    function->name = intern_text(texts, path_base_name(name));
    function->file = keep(texts, name, colon);
    function->line = strtoul(colon + 1, NULL, 10);
    return true;
}

/* "JIT$App\Parser::next", or "TRACE-4$App\Parser::next$17" with the line where the trace starts. A stub is
 * "JIT$$name". */
static bool read_php(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    name = text_starts_with(name, "JIT$") ? name + strlen("JIT") : after_trace_number(name, "TRACE-");
    if (!name || name[0] != '$' || name[1] == '$' || !name[1])
        return false;
    name++;
    function->name = keep(texts, name, before_number(name, name + strlen(name), '$'));
    /* Only the line tells closures apart. */
    function->full_name =
        text_ends_with(function->name, "{closure}") ? intern_text(texts, name) : function->name;
    return true;
}

/* "$lists:map/2", whose first instructions are "$lists:map/2-CodeInfoPrologue". */
static bool read_erlang(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    if (name[0] != '$' || !strchr(name, ':'))
        return false;
    const char *end = strstr(name, "-CodeInfoPrologue") ?: name + strlen(name);
    function->name = function->full_name = keep(texts, name + 1, end);
    return true;
}

static void write_dotted(FILE *out, const char *start, size_t length)
{
    if (length > 0)
        fprintf(out, "%s%.*s", ftell(out) > 0 ? "." : "", (int)length, start);
}

/* C# makes up names of the form "<OWNER>KIND__REST": "<Main>b__4_0" for a lambda, "<Main>g__Add|3_0" for a
 * local function, "<Load>d__2" for the state of an async method, and "<>c" for a closure. OWNER may be one
 * too. */
static void write_csharp_name(FILE *out, const char *start, const char *end)
{
    const char *owner = start + strspn(start, "<");
    const char *close = owner == start ? end : memchr(owner, '>', (size_t)(end - owner)) ?: end;
    write_dotted(out, owner, (size_t)(close - owner));
    for (; close < end; close++) {
        if (text_starts_with(close, ">b__"))
            write_dotted(out, "{lambda}", strlen("{lambda}"));
        else if (text_starts_with(close, ">g__"))
            write_dotted(out, close + strlen(">g__"), strcspn(close + strlen(">g__"), "|(>"));
    }
}

/* Nested types are joined by '+'. A generic one has "`COUNT", and the arguments follow the last. */
static void write_dotnet_type(FILE *out, const char *start, const char *end)
{
    end = memchr(start, '[', (size_t)(end - start)) ?: end;
    while (start < end) {
        const char *next = memchr(start, '+', (size_t)(end - start)) ?: end;
        write_csharp_name(out, start, memchr(start, '`', (size_t)(next - start)) ?: next);
        start = next + 1;
    }
}

/* A method as the intermediate language has it, and then its tier:
 * "instance !0 [Shop] Shop.Box`1+Lid[System.Int32]::Get(string)[OptimizedTier1]" */
static bool read_dotnet(struct symbol_function *function, struct intern_table *texts, const char *name)
{
    /* The runtime's own stubs are numbered: "stub<40> GenerateResolveStub<STUB>". */
    const char *stub = text_starts_with(name, "stub<") ? strstr(name, "> ") : NULL;
    if (stub) {
        function->name = function->full_name = intern_text(texts, stub + strlen("> "));
        return true;
    }
    const char *colons = strstr(name, "::"), *open = colons ? strchr(colons, '(') : NULL;
    const char *close = open ? strrchr(open, ')') : NULL, *type = NULL;
    for (const char *at = name; close && (at = strstr(at, "] ")) && at < colons; at++)
        type = at + strlen("] ");
    if (!type || (close[1] && close[1] != '['))
        return false;
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    write_dotnet_type(out, type, colons);
    write_csharp_name(out, colons + strlen("::"), open);
    SCOPED(free_memory) char *short_name = text_stream_close(&stream);
    function->full_name = keep(texts, name, close + 1);
    function->name = intern_text(texts, short_name);
    return true;
}

struct symbol_function function_from_jit_name(struct intern_table *texts, const char *name)
{
    /* Each gives false, and changes nothing, for a name that is not its runtime's. */
    static bool (*const readers[])(struct symbol_function *, struct intern_table *, const char *) = {
        read_webassembly, read_javascript, read_python, read_luajit,
        read_php,         read_erlang,     read_dotnet, read_java};
    if (is_mangled(name))
        return function_from_symbol(texts, name);
    struct symbol_function plain = {.full_name = intern_text(texts, name), .named = true};
    plain.name = plain.full_name;
    struct symbol_function function = plain;
    for (size_t i = 0; i < COUNT_OF(readers) && !readers[i](&function, texts, name); i++)
        continue;
    return *function.name ? function : plain;
}
