#include "symbols/shorten.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* The length of the "operator<<" or the like at `at`, whose signs are not brackets; or 0. */
static size_t operator_length(const char *at, const char *name)
{
    static const char *const signs[] = {"<=>", "<<=", ">>=", "->*", "()", "<<",
                                        ">>",  "<=",  ">=",  "->",  "<",  ">"};
    const size_t word = strlen("operator");
    if (*at != 'o' || strncmp(at, "operator", word) != 0 || (at > name && is_word_character(at[-1])))
        return 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text_starts_with(at + word, signs[i]))
            return word + strlen(signs[i]);
    return 0;
}

/* What follows the group that the '<' or '(' at `open` begins. Within parentheses, angle brackets may be
 * comparisons, and need not pair. */
static const char *after_group(const char *open)
{
    size_t angles = 0, parentheses = 0;
    const char *at = open;
    do {
        size_t length = operator_length(at, open);
        if (length > 0)
            at += length - 1;
        else if (*at == '(')
            parentheses++;
        else if (*at == ')' && parentheses > 0)
            parentheses--;
        else if (*at == '<' && parentheses == 0)
            angles++;
        else if (*at == '>' && parentheses == 0 && angles > 0 && at[-1] != '-')
            angles--;
        at++;
    } while (*at && angles + parentheses > 0);
    return at;
}

static const char *after_any(const char *at, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (*at == words[i][0] && text_starts_with(at, words[i]))
            return at + strlen(words[i]);
    return at;
}

static const char *after_qualifiers(const char *at)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    for (const char *next; (next = after_any(at, qualifiers, COUNT_OF(qualifiers))) != at;)
        at = next;
    return at;
}

/* Skips a part at `at` that short names leave out. Gives `at` itself where there is none. */
static const char *after_cxx_detail(const char *at)
{
    static const char *const namespaces[] = {
        "(anonymous namespace)::", "__cxx11::", "__1::", "__ndk1::", "_V2::"};
    const char *next = after_any(at, namespaces, COUNT_OF(namespaces));
    if (next != at)
        return next;
    if (*at == '<')
        return after_group(at);
    if (*at == '(')
        return after_qualifiers(after_group(at));
    if ((at[0] == ' ' && at[1] == '<') || (at[0] == '!' && at[1] == '('))
        return after_group(at + 1);
    if (*at == '[' && text_starts_with(at, "[abi:") && strchr(at, ']'))
        return strchr(at, ']') + 1;
    return at;
}

char *shorten_cxx(char *name)
{
    char *out = name;
    for (const char *at = name, *next; *at; at = next) {
        size_t kept = operator_length(at, at);
        next = kept ? at : after_cxx_detail(at);
        if (next != at)
            continue;
        /* A whole word at a time, so that the end of one is never taken for another. */
        if (kept == 0)
            for (kept = 1; is_word_character(*at) && is_word_character(at[kept]);)
                kept++;
        out = (char *)memmove(out, at, kept) + kept;
        next = at + kept;
    }
    *out = '\0';
    return name;
}

char *shorten_d(char *name)
{
    for (char *bang = strstr(name, "!("); bang; bang = strstr(bang + 1, "!(")) {
        const char *word = bang;
        while (word > name && is_word_character(word[-1]))
            word--;
        char *dot = (char *)after_group(bang + 1);
        size_t length = bang - word;
        if (*dot == '.' && strncmp(dot + 1, word, length) == 0 && !is_word_character(dot[1 + length]))
            memmove(dot, dot + 1 + length, strlen(dot + 1 + length) + 1);
    }
    return shorten_cxx(name);
}

/* Copies up to `end`, less every <...> and the "::" before it. */
static char *copy_without_generics(char *out, const char *at, const char *end)
{
    while (at < end) {
        if (*at == '<' || (*at == ':' && text_starts_with(at, "::<")))
            at = after_group(strchr(at, '<'));
        else
            *out++ = *at++;
    }
    return out;
}

/* The " as " that separates a type from its trait, or `end`. */
static const char *find_as(const char *at, const char *end)
{
    while (at < end && !text_starts_with(at, " as "))
        at = *at == '<' ? after_group(at) : at + 1;
    return MIN(at, end);
}

/* Whether the text is a type's path, unlike `T`, `&mut W`, `[u8]` or `fn(A) -> B`. */
static bool is_path(const char *at, const char *end)
{
    while (at < end && is_word_character(*at))
        at++;
    return at < end && *at == ':';
}

/* `[T]` and its like are spelled with their arguments, so they are called by their kind. */
static char *copy_type(char *out, const char *at, const char *end)
{
    const char *kind = *at == '[' ? "slice" : *at == '*' ? "pointer" : *at == '(' ? "tuple" : NULL;
    if (kind && strlen(kind) <= (size_t)(end + 1 - out))
        return mempcpy(out, kind, strlen(kind));
    return copy_without_generics(out, at + (text_starts_with(at, "dyn ") ? strlen("dyn ") : 0), end);
}

char *shorten_rust(char *name)
{
    const char *at = name, *end = name + strlen(name);
    char *out = name;
    if (*at == '<') {
        at = after_group(name);
        const char *type = name + 1, *close = MAX(at - 1, type), *as = find_as(type, close);
        if (as == close || is_path(type, as))
            out = copy_type(out, type, as);
        else
            out = copy_without_generics(out, as + strlen(" as "), close);
    }
    *copy_without_generics(out, at, end) = '\0';
    return name;
}

char *shorten_go(char *name)
{
    char *open = strchr(name, '['), *close = strrchr(name, ']');
    /* The functions that the compiler writes for a type have that type in their name, arrays too. */
    if (open && close && open < close && open > name && is_word_character(open[-1]))
        memmove(open, close + 1, strlen(close + 1) + 1);
    return name;
}
