#include "runtime/hotspot/names.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/text_stream.h"

#include <string.h>

static void write_dotted(FILE *out, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        fputc(name[i] == '/' ? '.' : name[i], out);
}

/* Writes the type at the start of a descriptor, and gives what follows it. */
static const char *write_type(FILE *out, const char *descriptor)
{
    static const char letters[] = "BCDFIJSVZ";
    static const char *const primitives[] = {"byte", "char",  "double", "float",  "int",
                                             "long", "short", "void",   "boolean"};
    size_t dimensions = strspn(descriptor, "[");
    const char *at = descriptor + dimensions, *letter = *at ? strchr(letters, *at) : NULL;
    if (letter) {
        fputs(primitives[letter - letters], out);
    } else if (*at == 'L') {
        size_t length = strcspn(++at, ";");
        write_dotted(out, at, length);
        at += length;
    }
    while (dimensions-- > 0)
        fputs("[]", out);
    return at + (*at != '\0');
}

/* Without the result's type, so that a bridge method counts as the one that it calls. */
static char *full_name_of(const char *name, const char *signature)
{
    const char *end = strrchr(signature, ')');
    if (*signature != '(' || !end)
        return text_copy(name);
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    fprintf(out, "%s(", name);
    for (const char *at = signature + 1; at < end;) {
        at = write_type(out, at);
        fputs(at < end ? ", " : ")", out);
    }
    fputs(end == signature + 1 ? ")" : "", out);
    return text_stream_close(&text);
}

/* Scala spells "++" as "$plus$plus". The sign for one such word, or 0. */
static char operator_sign(const char *text, size_t length)
{
    static const char signs[] = "+-*/%<>=!&|^~:?@#\\";
    static const char *const words[] = {"$plus",    "$minus", "$times", "$div", "$percent", "$less",
                                        "$greater", "$eq",    "$bang",  "$amp", "$bar",     "$up",
                                        "$tilde",   "$colon", "$qmark", "$at",  "$hash",    "$bslash"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_span_is(text, length, words[i]))
            return signs[i];
    return '\0';
}

/* An operator begins a Scala identifier, or follows an underscore. Elsewhere "$bar" is a nested name. */
static void write_identifier(FILE *out, const char *name, size_t length, bool is_scala)
{
    bool may_be_operator = is_scala;
    for (size_t at = 0, size; at < length; at += size) {
        size = MIN(1 + strcspn(name + at + 1, "$"), length - at);
        char sign = may_be_operator ? operator_sign(name + at, size) : '\0';
        fwrite(sign ? &sign : name + at, 1, sign ? 1 : size, out);
        may_be_operator = is_scala && (sign || name[at + size - 1] == '_');
    }
}

/* A class that the VM makes, as for a lambda, has an address or a number that differs from run to run. */
static size_t length_without_number(const char *class_name)
{
    static const char lambda[] = "$$Lambda";
    const char *found = strstr(class_name, lambda);
    if (found && strchr("$+", found[strlen(lambda)]) && !strstr(found + 1, "$$"))
        return (size_t)(found - class_name) + strlen(lambda);
    found = strstr(class_name, "+0x");
    return found ? (size_t)(found - class_name) : strlen(class_name);
}

char *hotspot_shown_class_name(const char *class_name)
{
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    if (*class_name == '[')
        write_type(out, class_name);
    else
        write_dotted(out, class_name, length_without_number(class_name));
    return text_stream_close(&text);
}

struct hotspot_names hotspot_names_create(struct hotspot_spelling spelling)
{
    const char *simple = path_base_name(spelling.class_name);
    int folder_length = (int)(simple - spelling.class_name);
    bool is_scala = spelling.file && text_ends_with(spelling.file, ".scala");
    struct text_stream text;
    FILE *out = text_stream_open(&text);
    write_dotted(out, spelling.class_name, (size_t)folder_length);
    write_identifier(out, simple, length_without_number(simple), is_scala);
    fputc('.', out);
    write_identifier(out, spelling.method, strlen(spelling.method), is_scala);
    struct hotspot_names names = {.name = text_stream_close(&text)};
    names.package =
        folder_length > 1 ? text_format("%.*s", folder_length - 1, names.name) : text_copy("(default)");
    /* The glue of method handles has a class for each signature, and they are no overloads. */
    bool is_glue = text_starts_with(spelling.class_name, "java/lang/invoke/LambdaForm$") ||
                   length_without_number(simple) < strlen(simple);
    names.full_name = is_glue ? text_copy(names.name) : full_name_of(names.name, spelling.signature);
    names.path =
        spelling.file && strchr(spelling.file, '.')
            ? text_format("%.*s%s", folder_length, spelling.class_name, path_base_name(spelling.file))
            : text_copy("");
    return names;
}

void hotspot_names_clear(struct hotspot_names *names)
{
    free(names->package);
    free(names->name);
    free(names->full_name);
    free(names->path);
}
