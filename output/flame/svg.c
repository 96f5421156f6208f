/* A flame graph as a plain image. It has no script, so that it may be shown wherever images are. */
#include "output/writers.h"

#include "base/memory.h"
#include "base/text.h"
#include "output/flame/chains.h"
#include "output/flame/filter_note.h"
#include "output/flame/own_name.h"
#include "output/flame/palette.h"
#include "output/views/summary.h"

#include <math.h>
#include <string.h>

enum { WIDTH_PX = 1200, MARGIN_PX = 10, HEAD_PX = 58, ROW_PX = 17, PADDING_PX = 3, LEGEND_ENTRY_PX = 115 };
enum { ROOT_PX = WIDTH_PX - 2 * MARGIN_PX, NOTE_COLUMNS = 160 };
/* About 3 MB. Deep recursion can have millions of boxes that are each wide enough to see. */
enum { MOST_BOXES = 20000 };
#define CHARACTER_PX 6.65 /* of a monospaced font at 11 pixels */
#define NARROWEST_BOX_PX 0.5

struct flame_graph {
    FILE *out;
    const struct report *report;
    const struct flame_chains *chains;
    const double *amounts;              /* by chain */
    const struct chain_change *changes; /* by chain, in a comparison; or NULL */
    double px_per_level;                /* a box must be this wide for each level below it */
    uint32_t level_count;
    unsigned top_px; /* of the highest row */
};

static void write_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

static double chain_px(const struct flame_graph *graph, uint32_t id)
{
    return id == 0 ? ROOT_PX : graph->amounts[0] > 0 ? ROOT_PX * graph->amounts[id] / graph->amounts[0] : 0;
}

/* The level after the last of a chain that is drawn. */
static uint32_t drawn_end(const struct flame_graph *graph, uint32_t id)
{
    const struct chain *chain = &graph->chains->chains[id];
    double width = chain_px(graph, id), end = chain->end_level;
    if (graph->px_per_level > 0)
        end = fmin(end, 1 + width / graph->px_per_level);
    return width < NARROWEST_BOX_PX ? chain->first_level : MAX((uint32_t)end, chain->first_level);
}

/* Where there are too many boxes, the narrow and deep ones go first. */
static void choose_boxes(struct flame_graph *graph)
{
    for (;;) {
        size_t count = 0;
        graph->level_count = 0;
        for (uint32_t id = 1; id < graph->chains->count; id++) {
            uint32_t first = graph->chains->chains[id].first_level, end = drawn_end(graph, id);
            count += end - first;
            graph->level_count = MAX(graph->level_count, end > first ? end : 0);
        }
        if (count <= MOST_BOXES)
            return;
        graph->px_per_level = fmax(1.25 * graph->px_per_level, NARROWEST_BOX_PX / graph->level_count);
    }
}

static struct figure spell_amount(const struct flame_graph *graph, double amount)
{
    return graph->report->options->metric == METRIC_COUNT ? figure_events(amount) : figure_seconds(amount);
}

static char *figures_of(const struct flame_graph *graph, uint32_t id)
{
    if (!graph->changes)
        return text_format("%s, %s", spell_amount(graph, graph->amounts[id]).text,
                           figure_percent(graph->amounts[id], graph->amounts[0]).text);
    const struct change *change = &graph->changes[id].change;
    const char *remark = change->due_to ? ", due to " : ", within noise";
    double unit = graph->report->options->metric == METRIC_COUNT ? 1 : 1e9;
    return text_format("%s → %s%s%s", spell_amount(graph, change->before * unit).text,
                       spell_amount(graph, change->after * unit).text, change->real ? "" : remark,
                       change->due_to ?: "");
}

/* `depth` is 0 for the root, and otherwise one more than the level. */
static void write_box(const struct flame_graph *graph, uint32_t id, uint32_t depth, double x)
{
    FILE *out = graph->out;
    const struct flame_path *path = graph->chains->chains[id].path;
    const char *name = depth ? flame_path_name(path, depth - 1) : "all";
    struct colour colour = {NEUTRAL_COLOUR};
    if (graph->changes)
        colour = change_colour(graph->changes[id].step);
    else if (depth)
        colour = label_colour(graph->report->selection, flame_path_function(path, depth - 1));
    unsigned y = graph->top_px + (graph->level_count - depth) * ROW_PX;
    double width = chain_px(graph, id), columns = (width - 2 * PADDING_PX) / CHARACTER_PX;
    SCOPED(free_memory) char *figures = figures_of(graph, id);
    fputs("<g><title>", out);
    write_escaped(out, name);
    fputs(" (", out);
    write_escaped(out, figures);
    fprintf(out, ")</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" fill=\"%s\"/>", x, y,
            width - (width > 3 ? 0.5 : 0), ROW_PX - 1, colour.text);
    if (columns >= 3) {
        SCOPED(free_memory) char *cut = name_cut(name, (size_t)columns);
        fprintf(out, "<text x=\"%.2f\" y=\"%u\">", x + PADDING_PX, y + ROW_PX - 5);
        write_escaped(out, cut);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

static void write_boxes(const struct flame_graph *graph)
{
    SCOPED(free_memory)
    double *child_xs = allocate(graph->chains->count, sizeof *child_xs); /* of the next child */
    child_xs[0] = MARGIN_PX;
    write_box(graph, 0, 0, MARGIN_PX);
    for (uint32_t id = 1; id < graph->chains->count; id++) {
        const struct chain *chain = &graph->chains->chains[id];
        child_xs[id] = child_xs[chain->parent];
        child_xs[chain->parent] += chain_px(graph, id);
        for (uint32_t level = chain->first_level, end = drawn_end(graph, id); level < end; level++)
            write_box(graph, id, level + 1, child_xs[id]);
    }
}

static void write_head(const struct flame_graph *graph)
{
    static const char *const metrics[] = {
        [METRIC_WALL] = "Wall time", [METRIC_CPU] = "CPU time", [METRIC_WAIT] = "Off-CPU time"};
    FILE *out = graph->out;
    const struct selection *selection = graph->report->selection;
    const struct report_options *options = graph->report->options;
    SCOPED(destroy_table) struct table *texts = table_create(NULL, &selection->total);
    fprintf(out, "<text class=\"head\" x=\"%d\" y=\"24\" style=\"font: bold 16px sans-serif\">", MARGIN_PX);
    write_escaped(out, summary_target(texts, selection));
    fprintf(out, "</text>\n<text class=\"head\" x=\"%d\" y=\"44\">%s", MARGIN_PX,
            options->metric == METRIC_COUNT ? metric_name(options) : metrics[options->metric]);
    if (graph->changes)
        fprintf(out, "%s; the widths are those of both runs together",
                graph->chains->comparison->per_second ? " per second of run" : "");
    else
        fprintf(out, ": %s in a run of %s", spell_amount(graph, graph->amounts[0]).text,
                figure_seconds((double)selection->duration_ns).text);
    if (graph->px_per_level > 0)
        fputs("; the deepest boxes are left out", out);
    fputs("</text>\n", out);
    unsigned count = legend_size(selection->profile, graph->changes != NULL);
    for (unsigned i = 0; i < count; i++) {
        struct legend_entry entry = legend_entry(i, graph->changes != NULL, options->metric);
        unsigned x = WIDTH_PX - (count - i) * LEGEND_ENTRY_PX;
        fprintf(out, "<circle cx=\"%u\" cy=\"40\" r=\"5\" fill=\"%s\"/>", x, entry.colour.text);
        fprintf(out, "<text class=\"head\" x=\"%u\" y=\"44\">%s</text>\n", x + 10, entry.name);
    }
}

/* The length of the note's first line. */
static size_t note_line(const char *note)
{
    size_t length = text_fitting(note, NOTE_COLUMNS);
    const char *space = note[length] ? memrchr(note, ' ', length) : NULL;
    return space ? (size_t)(space + 1 - note) : length;
}

static void write_note(FILE *out, const char *note)
{
    for (unsigned y = 44 + ROW_PX; *note; note += note_line(note), y += ROW_PX) {
        SCOPED(free_memory) char *line = text_format("%.*s", (int)note_line(note), note);
        fprintf(out, "<text class=\"head\" x=\"%d\" y=\"%u\">", MARGIN_PX, y);
        write_escaped(out, line);
        fputs("</text>\n", out);
    }
}

static void write_graph(struct flame_graph *graph)
{
    SCOPED(free_memory) char *note = filter_note(graph->report);
    choose_boxes(graph);
    graph->top_px = HEAD_PX;
    for (const char *line = note; *line; line += note_line(line))
        graph->top_px += ROW_PX;
    unsigned height = graph->top_px + (graph->level_count + 1) * ROW_PX + MARGIN_PX;
    fprintf(graph->out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\">\n"
            "<style>\n"
            "text { font: 11px monospace; fill: #16191e; white-space: pre }\n"
            ".head { font: 12px sans-serif }\n"
            "g:hover rect { stroke: #16191e }\n"
            "@media (prefers-color-scheme: dark) { #paper { fill: #191d24 } .head { fill: #e6e9ee } }\n"
            "</style>\n"
            "<rect id=\"paper\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH_PX, height, WIDTH_PX, height);
    write_head(graph);
    write_note(graph->out, note);
    write_boxes(graph);
    fputs("</svg>\n", graph->out);
}

bool svg_write(FILE *out, const struct report *report, struct error *err)
{
    (void)err;
    enum metric metric = report->options->metric;
    struct comparison *comparison =
        report->before ? comparison_create(report->before, report->selection, SUBJECT_FUNCTIONS) : NULL;
    SCOPED(destroy_flame_chains)
    struct flame_chains *chains = flame_chains_create(report->selection, comparison, TREE_TOP_DOWN);
    SCOPED(free_memory) double *amounts = chain_amounts(chains, metric);
    SCOPED(free_memory)
    struct sum_estimate *estimates = comparison ? chain_estimates(chains, comparison) : NULL;
    SCOPED(free_memory)
    struct chain_change *changes = comparison ? chain_changes(chains, comparison, estimates, metric) : NULL;
    write_graph(&(struct flame_graph){
        .out = out, .report = report, .chains = chains, .amounts = amounts, .changes = changes});
    comparison_destroy(comparison);
    return true;
}
