/* A --script file: the options of one report per line. */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct script_line {
    unsigned number;
    char **words;
    size_t word_count;
};

/* Only the lines that have words. */
struct script {
    const char *name; /* for messages */
    char *text;       /* holds the words */
    struct script_line *lines;
    size_t line_count;
};

/* Words are split at blanks, which '...' and "..." keep. A word that starts with # begins a comment.
 * A backslash is itself, as regular expressions need, except before a blank or a quote.
 * "-" is standard input. Clear `script` also after a failure. */
bool script_read(struct script *script, const char *path, struct error *err);
void script_clear(struct script *script);
/* Splits one line like that, in place, and appends its words. False if a quote is not closed. */
bool script_split_words(char *at, char ***words, size_t *count);

/* Puts "NAME:LINE: " before the message. Returns false. */
bool script_locate_error(const struct script *script, const struct script_line *line, struct error *err);
