#include "aggregate/annotate/source.h"

#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <string.h>

enum { CONTEXT_LINES = 3, LONGEST_TAIL_LINES = 200 };

static const char *file_of(const struct site *site)
{
    return site->place->line ? site->place->file : "";
}

static uint32_t line_of(const struct site *site)
{
    return *site->place->file ? site->place->line : 0;
}

static int compare_sites(const void *left, const void *right)
{
    const struct site *a = left, *b = right;
    return COMPARE(!*file_of(a), !*file_of(b))
               ?: strcmp(file_of(a), file_of(b))
                      ?: COMPARE(line_of(a), line_of(b));
}

/* Lines from `first` up to `last`. */
struct line_range {
    uint32_t first, last;
};

static size_t indent_of(const struct source_text *text, uint32_t line)
{
    return strspn(text->lines[line - 1], " \t");
}

/* Debug information does not tell where a function ends. Takes the next closing brace that is indented no
 * deeper than the function's first line. */
static uint32_t closing_line(const struct source_text *text, uint32_t first, uint32_t last_hit)
{
    size_t indent = indent_of(text, first);
    for (uint32_t line = last_hit; line <= MIN(text->line_count, last_hit + LONGEST_TAIL_LINES); line++)
        if (indent_of(text, line) <= indent && text->lines[line - 1][indent_of(text, line)] == '}')
            return line;
    return MIN(text->line_count, last_hit + CONTEXT_LINES);
}

static struct line_range range_of(const struct profile *profile, const struct source_text *text,
                                  const struct site *sites, size_t count)
{
    uint32_t first_hit = line_of(sites), last_hit = MIN(line_of(&sites[count - 1]), text->line_count);
    if (first_hit == 0 || first_hit > text->line_count)
        return (struct line_range){1, 0};
    const struct profile_function *function = &profile->functions[sites->place->function];
    if (function->file == file_of(sites) && function->line > 0 && function->line <= first_hit)
        return (struct line_range){function->line, closing_line(text, function->line, last_hit)};
    return (struct line_range){first_hit - MIN(first_hit - 1, CONTEXT_LINES),
                               MIN(text->line_count, last_hit + CONTEXT_LINES)};
}

static struct annotated_line *add_line(struct annotated_file *file, struct source_texts *texts,
                                       const struct source_text *text, uint32_t number)
{
    struct annotated_line *line = APPEND(file->lines, file->line_count);
    *line = (struct annotated_line){number, source_texts_line(texts, text, number), .callee.label = NO_ID};
    return line;
}

static void count_sites(struct annotated_line *line, struct site *sites, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        weight_add(&line->sum.inclusive, &sites[i].weight);
        if (sites[i].callee == NO_ID)
            weight_add(&line->sum.exclusive, &sites[i].weight);
    }
    line->callee = sites_main_callee(sites, count, false);
}

static struct annotated_file annotate_file(struct source_texts *texts, struct site *sites, size_t count)
{
    const struct profile *profile = texts->profile;
    const struct source_text *text =
        source_texts_get(texts, profile->locations[sites->location].module, file_of(sites));
    struct annotated_file file = {.path = file_of(sites), .file = &text->file};
    struct line_range cold = range_of(profile, text, sites, count);
    for (size_t at = 0, end = 0; at < count; at = end) {
        uint32_t number = line_of(&sites[at]);
        while (end < count && line_of(&sites[end]) == number)
            end++;
        for (; cold.first <= cold.last && cold.first <= number; cold.first++)
            if (cold.first < number)
                add_line(&file, texts, text, cold.first);
        count_sites(add_line(&file, texts, text, number), &sites[at], end - at);
    }
    for (; cold.first <= cold.last; cold.first++)
        add_line(&file, texts, text, cold.first);
    return file;
}

struct annotated_source annotate_source(const struct selection *selection, uint32_t label,
                                        struct source_texts *texts)
{
    SCOPED(sites_clear) struct sites all = sites_of_label(selection, label);
    sort(all.sites, all.count, sizeof *all.sites, compare_sites);
    struct annotated_source source = {.recursive = all.recursive};
    for (size_t at = 0, end = 0; at < all.count; at = end) {
        while (end < all.count && strcmp(file_of(&all.sites[end]), file_of(&all.sites[at])) == 0)
            end++;
        *APPEND(source.files, source.file_count) = annotate_file(texts, &all.sites[at], end - at);
    }
    return source;
}

void annotated_source_clear(struct annotated_source *source)
{
    for (size_t i = 0; i < source->file_count; i++)
        free(source->files[i].lines);
    free(source->files);
}

const char *annotated_file_warning(const struct annotated_file *file)
{
    struct source_file seen = *file->file;
    bool has_too_few_lines = seen.text && !file->lines[file->line_count - 1].text;
    /* Kotlin numbers the lines of an inlined function past the end of the file. */
    if (has_too_few_lines && seen.state != SOURCE_SAME && !text_ends_with(file->path, ".kt"))
        seen.state = SOURCE_CHANGED;
    return source_file_warning(&seen);
}
