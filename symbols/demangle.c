#include "symbols/demangle.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "symbols/shorten.h"
#include "symbols/worker/progress.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora and RHEL */
#endif

/* The demanglers use the stack in proportion to their input, and back references let a short name stand for
 * gigabytes of text. One that stands for years of work without any text has the worker killed. */
enum { MAX_NAME_BYTES = 65536, MAX_D_BACK_REFERENCES = 24 };

typedef int demangler(const char *symbol, int options, demangle_callbackref emit, void *buffer);

struct name_buffer {
    jmp_buf full;
    size_t length;
    char text[MAX_NAME_BYTES + 1];
};

static void append_piece(const char *piece, size_t length, void *argument)
{
    struct name_buffer *buffer = argument;
    if (length > MAX_NAME_BYTES - buffer->length)
        longjmp(buffer->full, 1);
    /* Rust's demangler hands over an empty name as NULL. */
    if (length > 0)
        memcpy(buffer->text + buffer->length, piece, length);
    buffer->length += length;
}

static bool demangle_with(demangler *demangle, const char *symbol, int options, struct name_buffer *buffer)
{
    buffer->length = 0;
    if (setjmp(buffer->full) != 0)
        return false;
    bool succeeded = demangle(symbol, options, append_piece, buffer);
    buffer->text[buffer->length] = '\0';
    return succeeded && buffer->length > 0;
}

static int demangle_d(const char *symbol, int options, demangle_callbackref emit, void *buffer)
{
    size_t back_references = 0;
    for (const char *at = symbol; *at; at++)
        back_references += *at == 'Q';
    SCOPED(free_memory)
    char *name = back_references <= MAX_D_BACK_REFERENCES ? dlang_demangle(symbol, options) : NULL;
    if (name)
        emit(name, strnlen(name, MAX_NAME_BYTES), buffer);
    return name != NULL;
}

bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || (symbol[1] == 'R' && strchr("NIMXYC", symbol[2])) ||
                                (symbol[1] == 'D' && isdigit((unsigned char)symbol[2])));
}

static bool is_clone_suffix(const char *dot)
{
    static const char *const kinds[] = {"cold",       "isra", "constprop", "part",        "lto_priv",
                                        "localalias", "llvm", "__uniq",    "specialized", "abi0"};
    size_t length = strcspn(dot + 1, ".@");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strlen(kinds[i]) == length && memcmp(dot + 1, kinds[i], length) == 0)
            return true;
    return false;
}

size_t symbol_stem_length(const char *symbol)
{
    size_t length = strcspn(symbol, "@");
    const char *first = memchr(symbol, '.', length);
    /* Nested functions and static variables are told apart by a number. */
    if (first && first > symbol && first[1] && !first[1 + strspn(first + 1, "0123456789")])
        return first - symbol;
    /* Rust spells "::" as two dots. */
    for (const char *dot = first; dot; dot = memchr(dot + 1, '.', symbol + length - dot - 1))
        if (dot > symbol && dot[-1] != '.' && is_clone_suffix(dot))
            return dot - symbol;
    return length ?: strlen(symbol);
}

static bool name_cxx(struct symbol_function *function, struct intern_table *texts, const char *symbol,
                     struct name_buffer *buffer)
{
    /* Without parameters the return type is left out too, which is hard to tell from the name in the text. */
    int options = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;
    if (!demangle_with(cplus_demangle_v3_callback, symbol, options, buffer))
        return false;
    function->name = intern_text(texts, shorten_cxx(buffer->text));
    if (demangle_with(cplus_demangle_v3_callback, symbol, options | DMGL_PARAMS, buffer))
        function->full_name = intern_text(texts, buffer->text);
    return true;
}

static void name_mangled(struct symbol_function *function, struct intern_table *texts, const char *symbol)
{
    struct name_buffer buffer;
    if (demangle_with(rust_demangle_callback, symbol, 0, &buffer)) {
        function->full_name = intern_text(texts, buffer.text);
        function->name = intern_text(texts, shorten_rust(buffer.text));
    } else if (!name_cxx(function, texts, symbol, &buffer) && demangle_with(demangle_d, symbol, 0, &buffer)) {
        function->full_name = intern_text(texts, buffer.text);
        function->name = intern_text(texts, shorten_cxx(buffer.text));
    }
}

struct symbol_function function_from_symbol(struct intern_table *texts, const char *symbol)
{
    char stem[MAX_SYMBOL_BYTES + 1];
    size_t length = symbol_stem_length(symbol);
    *(char *)mempcpy(stem, symbol, MIN(length, (size_t)MAX_SYMBOL_BYTES)) = '\0';

    struct symbol_function function = {.named = true};
    if (is_mangled(stem) && naming_begin_demangling(stem)) {
        name_mangled(&function, texts, stem);
        naming_end_demangling();
    }
    if (!function.full_name)
        function.full_name = intern_text(texts, stem);
    if (!function.name || !*function.name)
        function.name = function.full_name;
    return function;
}

struct symbol_function function_from_go_name(struct intern_table *texts, const char *name)
{
    SCOPED(free_memory) char *copy = text_copy(name);
    const char *full_name = intern_text(texts, name);
    const char *short_name = *shorten_go(copy) ? intern_text(texts, copy) : full_name;
    return (struct symbol_function){.name = short_name, .full_name = full_name, .named = true};
}
