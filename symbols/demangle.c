#include "symbols/demangle.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"
#include "symbols/libiberty.h"
#include "symbols/shorten.h"
#include "symbols/worker/progress.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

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
    return symbol[0] == '_' &&
           (symbol[1] == 'Z' || (symbol[1] == 'R' && strchr("NIMXYC", symbol[2])) ||
            (symbol[1] == 'D' && isdigit((unsigned char)symbol[2])) || strcmp(symbol, "_Dmain") == 0);
}

static bool is_clone_suffix(const char *dot)
{
    static const char *const kinds[] = {"cold", "isra",   "constprop",   "lto_priv", "localalias",
                                        "llvm", "__uniq", "specialized", "abi0"};
    size_t length = strcspn(dot + 1, ".@");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (text_span_is(dot + 1, length, kinds[i]))
            return true;
    /* gcc's has a number. Without one, it is a function of Go's. */
    return text_starts_with(dot, ".part.");
}

size_t symbol_stem_length(const char *symbol)
{
    const char *end = strchrnul(symbol, '@'), *first = memchr(symbol, '.', end - symbol);
    /* Rust spells "::" as two dots. */
    for (const char *dot = first; dot; dot = memchr(dot + 1, '.', end - dot - 1))
        if (dot > symbol && dot[-1] != '.' && is_clone_suffix(dot)) {
            end = dot;
            break;
        }
    /* Nested functions and static variables are told apart by a number. */
    if (first && first + 1 < end && first + 1 + strspn(first + 1, DIGITS) == end)
        end = first;
    return end > symbol ? (size_t)(end - symbol) : strlen(symbol);
}

/* In Rust's older scheme, libiberty leaves all from the first character beyond ASCII to the end of that part
 * of the path as it is. */
static void finish_rust_escapes(struct name_buffer *buffer)
{
    static const char *const codes[] = {"$SP$", "$BP$", "$RF$", "$LT$", "$GT$", "$LP$", "$RP$", "$C$"};
    static const char signs[] = "@*&<>(),";
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    for (const char *at = buffer->text; *at;) {
        size_t code = 0, digits = text_starts_with(at, "$u") ? strspn(at + 2, DIGITS "abcdef") : 0;
        while (code < COUNT_OF(codes) && !text_starts_with(at, codes[code]))
            code++;
        if (code < COUNT_OF(codes)) {
            fputc(signs[code], out);
            at += strlen(codes[code]);
        } else if (digits > 0 && at[2 + digits] == '$') {
            text_write_character(out, strtoul(at + 2, NULL, 16));
            at += strlen("$u$") + digits;
        } else if (text_starts_with(at, "..")) {
            fputs("::", out);
            at += 2;
        } else {
            fputc(*at++, out);
        }
    }
    SCOPED(free_memory) char *text = text_stream_close(&stream);
    snprintf(buffer->text, sizeof buffer->text, "%s", text);
}

/* clang calls a local lambda's class $_0. Spelled as gcc's, which count from 1. */
static const char *intern_with_lambdas(struct intern_table *texts, const char *name)
{
    if (!strstr(name, "$_"))
        return intern_text(texts, name);
    struct text_stream stream;
    FILE *out = text_stream_open(&stream);
    for (const char *at = name; *at;) {
        bool is_class = (at == name || at[-1] == ':') && text_starts_with(at, "$_");
        size_t digits = is_class ? strspn(at + 2, DIGITS) : 0;
        if (digits > 0 && text_starts_with(at + 2 + digits, "::operator()")) {
            fprintf(out, "{lambda#%lu}", strtoul(at + 2, NULL, 10) + 1);
            at += 2 + digits;
        } else {
            fputc(*at++, out);
        }
    }
    SCOPED(free_memory) char *text = text_stream_close(&stream);
    return intern_text(texts, text);
}

static bool name_cxx(struct symbol_function *function, struct intern_table *texts, const char *symbol,
                     struct name_buffer *buffer)
{
    /* Without parameters the return type is left out too, which is hard to tell from the name in the text. */
    int options = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;
    if (!demangle_with(cplus_demangle_v3_callback, symbol, options, buffer))
        return false;
    function->name = intern_with_lambdas(texts, shorten_cxx(buffer->text));
    if (demangle_with(cplus_demangle_v3_callback, symbol, options | DMGL_PARAMS, buffer))
        function->full_name = intern_text(texts, buffer->text);
    return true;
}

static void name_mangled(struct symbol_function *function, struct intern_table *texts, const char *symbol)
{
    struct name_buffer buffer;
    if (demangle_with(rust_demangle_callback, symbol, 0, &buffer)) {
        if (strchr(buffer.text, '$'))
            finish_rust_escapes(&buffer);
        function->full_name = intern_text(texts, buffer.text);
        function->name = intern_text(texts, shorten_rust(buffer.text));
    } else if (!name_cxx(function, texts, symbol, &buffer) && demangle_with(demangle_d, symbol, 0, &buffer)) {
        function->full_name = intern_text(texts, buffer.text);
        function->name = intern_text(texts, shorten_d(buffer.text));
    }
}

static void copy_stem(char stem[MAX_SYMBOL_BYTES + 1], const char *symbol)
{
    size_t length = symbol_stem_length(symbol);
    *(char *)mempcpy(stem, symbol, MIN(length, (size_t)MAX_SYMBOL_BYTES)) = '\0';
}

struct symbol_function function_from_symbol(struct intern_table *texts, const char *symbol)
{
    char stem[MAX_SYMBOL_BYTES + 1];
    copy_stem(stem, symbol);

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

/* Not `named` where the decoder refuses the symbol. */
static struct symbol_function try_decoder(struct intern_table *texts, symbol_decoder *decode,
                                          const char *symbol, const struct compiler_evidence *evidence)
{
    char stem[MAX_SYMBOL_BYTES + 1];
    copy_stem(stem, symbol);
    struct text_stream name_stream, detail_stream;
    /* In Crystal's symbols, '@' begins no version. */
    bool decoded =
        decode(decode == decode_crystal ? symbol : stem, evidence,
               (struct decoded_name){text_stream_open(&name_stream), text_stream_open(&detail_stream)});
    SCOPED(free_memory) char *name = text_stream_close(&name_stream);
    SCOPED(free_memory) char *detail = text_stream_close(&detail_stream);
    if (!decoded || !*name)
        return (struct symbol_function){0};
    SCOPED(free_memory) char *full_name = text_format("%s%s", name, detail);
    return (struct symbol_function){intern_text(texts, name), intern_text(texts, full_name), .named = true};
}

struct symbol_function function_from_decoder(struct intern_table *texts, symbol_decoder *decode,
                                             const char *symbol)
{
    struct symbol_function function = try_decoder(texts, decode, symbol, NULL);
    return function.named ? function : function_from_symbol(texts, symbol);
}

struct symbol_function function_from_module_symbol(struct intern_table *texts, const char *symbol,
                                                   const struct compiler_evidence *evidence, bool has_entry)
{
    static symbol_decoder *const decoders[COMPILER_COUNT] = {
        [COMPILER_ADA] = decode_ada,         [COMPILER_COBOL] = decode_cobol,
        [COMPILER_CRYSTAL] = decode_crystal, [COMPILER_FORTRAN] = decode_fortran,
        [COMPILER_GCCGO] = decode_gccgo,     [COMPILER_OLD_GCCGO] = decode_old_gccgo,
        [COMPILER_HASKELL] = decode_haskell, [COMPILER_MODULA2] = decode_modula2,
        [COMPILER_NIM] = decode_nim,         [COMPILER_OBJC] = decode_objc,
        [COMPILER_OCAML] = decode_ocaml,     [COMPILER_PASCAL] = decode_pascal,
    };
    struct symbol_function function = {0};
    for (enum compiler compiler = 0; compiler < COMPILER_COUNT && !function.named; compiler++) {
        bool is_ruled_out = has_entry && (compiler == COMPILER_ADA || compiler == COMPILER_FORTRAN);
        if (evidence_has(evidence, compiler) && !is_ruled_out)
            function = try_decoder(texts, decoders[compiler], symbol, evidence);
    }
    return function.named ? function : function_from_symbol(texts, symbol);
}

struct symbol_function function_from_go_name(struct intern_table *texts, const char *name)
{
    SCOPED(free_memory) char *copy = decode_go_escapes(name);
    const char *full_name = intern_text(texts, copy);
    const char *short_name = *shorten_go(copy) ? intern_text(texts, copy) : full_name;
    return (struct symbol_function){.name = short_name, .full_name = full_name, .named = true};
}
