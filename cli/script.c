#include "cli/script.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>

enum { SCRIPT_LIMIT = 1 << 20 };

static const char blanks[] = " \t";

bool script_locate_error(const struct script *script, const struct script_line *line, struct error *err)
{
    SCOPED(free_memory) char *cause = text_copy(err->message);
    snprintf(err->message, sizeof err->message, "%s:%u: %s", script->name, line->number, cause);
    return false;
}

static bool is_escape(const char *at, char quote)
{
    return at[0] == '\\' && at[1] && quote != '\'' && strchr(quote ? "\"" : " \t\"'", at[1]);
}

/* Unquotes the word in place. Returns where the rest of the line begins, or NULL for an open quote. */
static char *end_word(char *at)
{
    char *end = at, quote = 0;
    for (; *at && (quote || !strchr(blanks, *at)); at++) {
        if (is_escape(at, quote))
            *end++ = *++at;
        else if (quote ? *at == quote : *at == '\'' || *at == '"')
            quote = quote ? '\0' : *at;
        else
            *end++ = *at;
    }
    at += *at != '\0';
    *end = '\0';
    return quote ? NULL : at;
}

bool script_split_words(char *at, char ***words, size_t *count)
{
    while (at && *(at += strspn(at, blanks)) && *at != '#') {
        *APPEND(*words, *count) = at;
        at = end_word(at);
    }
    return at;
}

static bool add_line(struct script *script, char *text, unsigned number, struct error *err)
{
    struct script_line line = {.number = number};
    bool is_whole = script_split_words(text, &line.words, &line.word_count);
    if (line.word_count > 0)
        *APPEND(script->lines, script->line_count) = line;
    return is_whole || fail_usage(err, "a quote is not closed") || script_locate_error(script, &line, err);
}

static bool split_lines(struct script *script, struct error *err)
{
    char *at = script->text + (text_starts_with(script->text, UTF8_BOM) ? strlen(UTF8_BOM) : 0);
    for (unsigned number = 1; *at; number++) {
        char *end = at + strcspn(at, "\r\n");
        char *next = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        if (!add_line(script, at, number, err))
            return false;
        at = next;
    }
    return script->line_count > 0 || fail_usage(err, "%s asks for no report", script->name);
}

bool script_read(struct script *script, const char *path, struct error *err)
{
    bool piped = strcmp(path, "-") == 0;
    *script = (struct script){.name = piped ? "standard input" : path};
    SCOPED(close_fd) int fd = piped ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    if (fd < 0 || !(script->text = file_read_all(fd, SCRIPT_LIMIT, &size)))
        return errno == EFBIG ? fail_usage(err, "%s is over 1 MB, too long for a script", script->name)
                              : fail_errno(err, "cannot read %s", script->name);
    if (strlen(script->text) == size)
        return split_lines(script, err);
    fail_usage(err, "%s is not UTF-8 text", script->name);
    return fail_hint(err, "save it as UTF-8 rather than as UTF-16 or \"Unicode\"");
}

void script_clear(struct script *script)
{
    for (size_t i = 0; i < script->line_count; i++)
        free((void *)script->lines[i].words);
    free(script->lines);
    free(script->text);
}
