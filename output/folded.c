/* `root;caller;leaf COUNT`, or in a comparison `root;caller;leaf BEFORE AFTER`. */
#include "aggregate/comparison.h"
#include "aggregate/selection/kernel_frames.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "output/writers.h"

#include <math.h>
#include <string.h>

struct line {
    char *stack;
    uint64_t ns;
    enum side side;
};

struct lines {
    struct line *lines;
    size_t count;
};

struct frame_name {
    char *text;
    size_t length;
};

/* Readers split frames at semicolons, trim the line, and take the numbers at its end for counts. */
static struct frame_name spell_frame(const char *name, bool is_kernel)
{
    char *text = text_format("%s%s", *name ? name : "_",
                             is_kernel && !text_ends_with(name, KERNEL_SUFFIX) ? KERNEL_SUFFIX : "");
    size_t length = strlen(text), number = length;
    for (char *semicolon = text; (semicolon = strchr(semicolon, ';'));)
        *semicolon = ':';
    while (number > 0 && strchr("0123456789.", text[number - 1]))
        number--;
    if (number > 0 && text[number - 1] == ' ')
        text[number - 1] = '_';
    if (text[0] == ' ' || text_starts_with(text, "# "))
        *strchr(text, ' ') = '_';
    return (struct frame_name){text, length};
}

static char *spell_stack(const struct path *path, const struct frame_name *names)
{
    size_t size = 0;
    for (uint32_t level = 0; level < path->depth; level++)
        size += names[path->steps[level].label].length + 1;
    char *stack = reallocate(NULL, size, 1), *end = stack;
    for (uint32_t level = 0; level < path->depth; level++) {
        const struct frame_name *name = &names[path->steps[level].label];
        end = mempcpy(end, name->text, name->length);
        *end++ = level + 1 < path->depth ? ';' : '\0';
    }
    return stack;
}

static void add_lines(struct lines *lines, const struct report *report, const struct comparison *comparison,
                      enum side side)
{
    const struct selection *selection = side == BEFORE ? report->before : report->selection;
    SCOPED(free_memory) struct frame_name *names = allocate(selection->label_count, sizeof *names);
    for (uint32_t id = 0; id < selection->label_count; id++)
        names[id] = spell_frame(comparison ? comparison->pairs[comparison->pair_of[side][id]].name
                                           : selection->labels[id].name,
                                label_is_kernel(selection, id));

    SCOPED(free_memory) struct weight *weights = sums_by_path(selection);
    for (uint32_t id = 0; id < selection->path_count; id++) {
        uint64_t ns = weight_ns(&weights[id], report->options->metric);
        if (ns > 0)
            *APPEND(lines->lines, lines->count) =
                (struct line){spell_stack(&selection->paths[id], names), ns, side};
    }
    for (uint32_t id = 0; id < selection->label_count; id++)
        free(names[id].text);
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(((const struct line *)left)->stack, ((const struct line *)right)->stack);
}

/* Rounds the running total rather than each line. So the total stays exact, and each subtree's is off by one
 * at most. */
struct counter {
    double periods_per_ns;
    uint64_t ns, counted;
};

static unsigned long long take_count(struct counter *counter)
{
    uint64_t before = counter->counted;
    counter->counted = (uint64_t)llround((double)counter->ns * counter->periods_per_ns);
    return counter->counted - before;
}

static void write_lines(FILE *out, const struct lines *lines, struct counter *counters, bool both)
{
    for (size_t i = 0; i < lines->count; i++) {
        const struct line *line = &lines->lines[i];
        counters[line->side].ns += line->ns;
        if (i + 1 < lines->count && compare_lines(line, line + 1) == 0)
            continue;
        unsigned long long before = take_count(&counters[BEFORE]), after = take_count(&counters[AFTER]);
        if (before + after == 0)
            continue;
        fputs_unlocked(line->stack, out);
        if (both)
            fprintf(out, " %llu", before);
        fprintf(out, " %llu\n", after);
    }
}

bool folded_write(FILE *out, const struct report *report, struct error *err)
{
    (void)err;
    struct lines lines = {0};
    struct comparison *comparison = NULL;
    /* A counter's events are written as they are. */
    uint64_t period_ns =
        report->options->metric == METRIC_COUNT ? 1 : run_period_ns(&report->selection->profile->run);
    struct counter counters[SIDE_COUNT] = {[AFTER].periods_per_ns = 1 / (double)period_ns};
    if (report->before) {
        comparison = comparison_create(report->before, report->selection, SUBJECT_FUNCTIONS);
        counters[BEFORE].periods_per_ns =
            counters[AFTER].periods_per_ns * comparison->scales[BEFORE] / comparison->scales[AFTER];
        add_lines(&lines, report, comparison, BEFORE);
    }
    add_lines(&lines, report, comparison, AFTER);
    sort(lines.lines, lines.count, sizeof *lines.lines, compare_lines);
    write_lines(out, &lines, counters, comparison != NULL);

    for (size_t i = 0; i < lines.count; i++)
        free(lines.lines[i].stack);
    free(lines.lines);
    comparison_destroy(comparison);
    return true;
}
