/* Source files as lines, each file read once. */
#pragma once

#include "aggregate/annotate/source_file.h"

struct source_text {
    struct source_file file;
    const char **lines; /* into the file's text; lines[0] is line 1 */
    uint32_t line_count;
};

/* Start with `profile` and `search` set, and the rest zero. */
struct source_texts {
    const struct profile *profile;
    struct source_search search;
    struct intern_table paths, printed;
    struct source_text **texts;
    uint32_t count;
};

void source_texts_clear(struct source_texts *texts);

/* Never NULL: a file that cannot be read has no lines. `module` is the one that names it. */
const struct source_text *source_texts_get(struct source_texts *texts, uint32_t module, const char *path);
/* Printable, with tabs expanded; or NULL where the file has no such line. Lasts as long as `texts`. */
const char *source_texts_line(struct source_texts *texts, const struct source_text *text, uint32_t line);
