#include "output/flame/own_name.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* Where an own name itself loses its middle, this much of its start stays if there is room. */
enum { SHORTEST_START = 8 };

static const char operator_word[] = "operator";

static const char *after_brackets(const char *at)
{
    int depth = 0;
    do {
        depth += *at == '(' || *at == '<' || *at == '[' || *at == '{';
        depth -= *at == ')' || (*at == '>' && at[-1] != '-') || *at == ']' || *at == '}';
    } while (*++at && depth > 0);
    return at;
}

static bool is_operator(const char *part)
{
    const char *next = text_starts_with(part, operator_word) ? part + strlen(operator_word) : "";
    return *next && !isalnum((unsigned char)*next) && !strchr("_.:", *next);
}

/* An operator's signs are no brackets, and a conversion's type is no scope. */
static const char *after_operator(const char *part)
{
    const char *signs = part + strlen(operator_word);
    if (*signs == ' ')
        return signs + strcspn(signs, "(<");
    return signs + (text_starts_with(signs, "()") ? 2 : strspn(signs, "+-*/%^&|~!=<>,[]"));
}

/* {lambda}, {{closure}}, <locals>, Go's func1, and the 2 of func1.2 */
static bool is_anonymous(const char *part)
{
    return *part == '{' || *part == '<' ||
           isdigit((unsigned char)part[text_starts_with(part, "func") ? 4 : 0]);
}

/* Finds the end of one part's name, and the next part or NULL. A file or a path ends the search. */
static const char *read_part(const char *part, const char **name_end)
{
    const char *at = is_operator(part) ? after_operator(part) : part;
    bool has_space = false;
    for (*name_end = NULL; *at && !text_starts_with(at, " (") && !text_starts_with(at, " /");) {
        bool is_separator = text_starts_with(at, "::") || (*at == '.' && !has_space);
        bool opens = strchr("(<[{", *at);
        if (!*name_end && (is_separator || (opens && at > part && *at != '[')))
            *name_end = at;
        if (is_separator)
            return at + (*at == '.' ? 1 : 2);
        has_space |= *at == ' ';
        at = opens ? after_brackets(at) : at + 1;
    }
    *name_end = *name_end ?: at;
    return NULL;
}

struct own_name own_name_in(const char *name)
{
    struct own_name own = {0, strlen(name)};
    /* The dots of libc.so.6+0x1a2b separate nothing. */
    if (strstr(name, "+0x"))
        return own;
    bool in_closure = false;
    for (const char *part = name, *next, *end; part && *part; part = next) {
        next = read_part(part, &end);
        in_closure = is_anonymous(part) || (in_closure && is_operator(part));
        if (!in_closure)
            own.start = (size_t)(part - name);
        own.end = (size_t)(end - name);
    }
    return own;
}

/* The longest end of `text` that takes at most `columns`. */
static const char *end_fitting(const char *text, size_t columns)
{
    size_t width = text_width(text);
    const char *end = text + text_fitting(text, width - MIN(columns, width));
    return text_width(end) > columns ? end + text_fitting(end, 2) : end;
}

char *name_cut(const char *name, size_t columns)
{
    if (text_width(name) <= columns)
        return text_copy(name);
    struct own_name place = own_name_in(name);
    SCOPED(free_memory) char *scope = text_format("%.*s", (int)place.start, name);
    SCOPED(free_memory) char *own = text_format("%.*s", (int)(place.end - place.start), name + place.start);
    const char *rest = name + place.end;
    if (text_width(own) > columns) {
        size_t start = MIN(columns - 1, MAX(SHORTEST_START, columns / 3));
        return text_format("%.*s…%s", (int)text_fitting(own, start), own,
                           end_fitting(own, columns - 1 - start));
    }
    /* Each side gets half of the spare room, and what the other does not need. */
    size_t spare = columns - text_width(own), scope_width = text_width(scope), rest_width = text_width(rest);
    size_t after = MIN(rest_width, spare - MIN(scope_width, spare - spare / 2)), before = spare - after;
    bool cuts_scope = before > 0 && before<scope_width, cuts_rest = after> 0 && after < rest_width;
    return text_format("%s%s%s%.*s%s", cuts_scope ? "…" : "", end_fitting(scope, before - cuts_scope), own,
                       (int)text_fitting(rest, after - cuts_rest), rest, cuts_rest ? "…" : "");
}
