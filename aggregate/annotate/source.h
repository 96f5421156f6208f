/* One function's source, with the time of each line. Inlined code counts at the line that called it, and the
 * lines add up to the function's exclusive and inclusive time exactly. */
#pragma once

#include "aggregate/annotate/lines.h"
#include "aggregate/annotate/source_texts.h"

struct annotated_line {
    uint32_t line;    /* 0 for the time that has no line */
    const char *text; /* or NULL */
    struct sum sum;
    struct main_callee callee;
};

/* The function's lines in one file, in order. Where the file cannot be read, only those that were hit. */
struct annotated_file {
    const char *path; /* "" for the time that has no line, which comes last */
    const struct source_file *file;
    struct annotated_line *lines;
    size_t line_count;
};

struct annotated_source {
    struct annotated_file *files;
    size_t file_count;
    bool recursive; /* each sample then counts at the deepest call only */
};

/* The result borrows from `texts`, which serves any number of functions. */
struct annotated_source annotate_source(const struct selection *selection, uint32_t label,
                                        struct source_texts *texts);
void annotated_source_clear(struct annotated_source *source);

/* As source_file_warning(). A file that is too short to have a sampled line counts as changed. */
const char *annotated_file_warning(const struct annotated_file *file);
