/* A flame graph as a plain image. It has no script, so that it may be shown wherever images are. */
#include "output/writers.h"

#include "aggregate/comparison/change.h"
#include "aggregate/tree.h"
#include "base/memory.h"
#include "base/text.h"
#include "output/flame/palette.h"
#include "output/views/summary.h"

#include <math.h>
#include <string.h>

enum { WIDTH_PX = 1200, MARGIN_PX = 10, HEAD_PX = 58, ROW_PX = 17, PADDING_PX = 3, LEGEND_ENTRY_PX = 115 };
#define CHARACTER_PX 6.65 /* of a monospaced font at 11 pixels */
#define NARROWEST_BOX_PX 0.2

struct box {
    uint32_t node;
    double x, width;
    struct change change; /* in a comparison */
};

struct flame_graph {
    FILE *out;
    const struct report *report;
    struct tree *tree;
    struct comparison *comparison; /* or NULL */
    struct box *boxes;
    size_t box_count;
    uint32_t row_count;
    double largest_change;
};

static void write_escaped(FILE *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (strchr("<>&", text[i]))
            fprintf(out, "&#%d;", text[i]);
        else
            fputc(text[i], out);
    }
}

static void write_cut(FILE *out, const char *text, size_t columns)
{
    bool fits = text_width(text) <= columns;
    write_escaped(out, text, fits ? strlen(text) : text_fitting(text, columns - 1));
    fputs(fits ? "" : "…", out);
}

static uint64_t node_ns(const struct flame_graph *graph, uint32_t node)
{
    return weight_ns(&graph->tree->nodes[node].inclusive, graph->report->options->metric);
}

static void lay_out(struct flame_graph *graph)
{
    const struct tree *tree = graph->tree;
    double scale = (WIDTH_PX - 2 * MARGIN_PX) / (double)MAX(node_ns(graph, 0), 1);
    SCOPED(free_memory) double *child_xs = allocate(tree->count, sizeof *child_xs); /* of the next child */
    for (uint32_t id = 0; id != NO_ID;) {
        const struct tree_node *node = &tree->nodes[id];
        struct box box = {.node = id, .x = MARGIN_PX, .width = WIDTH_PX - 2 * MARGIN_PX};
        if (id != 0) {
            box.x = child_xs[node->parent];
            box.width = (double)node_ns(graph, id) * scale;
            child_xs[node->parent] += box.width;
        }
        child_xs[id] = box.x;
        if (box.width >= NARROWEST_BOX_PX) {
            *APPEND(graph->boxes, graph->box_count) = box;
            graph->row_count = MAX(graph->row_count, node->depth + 1);
        }
        id = tree_next(tree, id, box.width >= NARROWEST_BOX_PX);
    }
}

struct call {
    uint32_t caller_box, pair;
};

/* Follows a path of either run through the boxes. */
struct box_finder {
    const struct comparison *comparison;
    struct intern_table calls; /* distinct, and entered in order: so a call's id is its box */
    uint32_t box;
};

static uint32_t box_at(void *context, enum side side, const struct selection_entry *entry, uint32_t level)
{
    struct box_finder *finder = context;
    struct call call = {level ? finder->box : 0, comparison_pair_at(finder->comparison, side, entry, level)};
    finder->box = call.caller_box == NO_ID ? NO_ID : intern_find(&finder->calls, &call, sizeof call);
    return finder->box;
}

static struct sum_estimate *estimate_boxes(const struct flame_graph *graph)
{
    struct box_finder finder = {.comparison = graph->comparison};
    SCOPED(free_memory) uint32_t *boxes_by_depth = allocate(graph->row_count, sizeof(uint32_t));
    for (size_t i = 0; i < graph->box_count; i++) {
        const struct tree_node *node = &graph->tree->nodes[graph->boxes[i].node];
        struct call call = {NO_ID, NO_ID};
        if (node->depth > 0)
            call = (struct call){boxes_by_depth[node->depth - 1],
                                 graph->comparison->pair_of[AFTER][node->label]};
        boxes_by_depth[node->depth] = intern(&finder.calls, &call, sizeof call, NULL);
    }
    struct sum_estimate *estimates = estimate_rows(
        graph->comparison, &(struct row_grouping){box_at, &finder, (uint32_t)graph->box_count, false});
    estimates[0].inclusive = estimate_total(graph->comparison);
    intern_clear(&finder.calls);
    return estimates;
}

static void compare_boxes(struct flame_graph *graph)
{
    SCOPED(free_memory) struct sum_estimate *estimates = estimate_boxes(graph);
    for (size_t i = 0; i < graph->box_count; i++) {
        struct box *box = &graph->boxes[i];
        box->change = change_of(graph->comparison, &estimates[i].inclusive, graph->report->options->metric);
        graph->largest_change = fmax(graph->largest_change, fabs(box->change.own));
    }
}

static struct colour box_colour(const struct flame_graph *graph, const struct box *box)
{
    if (graph->comparison) {
        double change = box->change.own;
        return change_colour(change == 0 ? 0 : (int)lround(CHANGE_STEPS * change / graph->largest_change));
    }
    if (box->node == 0)
        return (struct colour){NEUTRAL_COLOUR};
    return label_colour(graph->report->selection, graph->tree->nodes[box->node].label);
}

static struct figure spell_amount(const struct flame_graph *graph, double amount)
{
    return graph->report->options->metric == METRIC_COUNT ? figure_events(amount) : figure_seconds(amount);
}

static char *tooltip_of(const struct flame_graph *graph, const struct box *box, const char *name)
{
    const struct change *change = &box->change;
    const char *remark = change->due_to ? ", due to " : ", within noise";
    double unit = graph->report->options->metric == METRIC_COUNT ? 1 : 1e9;
    if (graph->comparison)
        return text_format("%s (%s → %s%s%s)", name, spell_amount(graph, change->before * unit).text,
                           spell_amount(graph, change->after * unit).text, change->real ? "" : remark,
                           change->due_to ?: "");
    double ns = (double)node_ns(graph, box->node);
    return text_format("%s (%s, %s)", name, spell_amount(graph, ns).text,
                       figure_percent(ns, (double)node_ns(graph, 0)).text);
}

static void write_box(const struct flame_graph *graph, const struct box *box)
{
    FILE *out = graph->out;
    const struct tree_node *node = &graph->tree->nodes[box->node];
    const char *name = box->node ? graph->report->selection->labels[node->label].name : "all";
    unsigned y = HEAD_PX + (graph->row_count - 1 - node->depth) * ROW_PX;
    SCOPED(free_memory) char *tooltip = tooltip_of(graph, box, name);
    fputs("<g><title>", out);
    write_escaped(out, tooltip, strlen(tooltip));
    fprintf(out, "</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" fill=\"%s\"/>", box->x, y,
            box->width - (box->width > 3 ? 0.5 : 0), ROW_PX - 1, box_colour(graph, box).text);
    double columns = (box->width - 2 * PADDING_PX) / CHARACTER_PX;
    if (columns >= 3) {
        fprintf(out, "<text x=\"%.2f\" y=\"%u\">", box->x + PADDING_PX, y + ROW_PX - 5);
        write_cut(out, name, (size_t)columns);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

static void write_head(const struct flame_graph *graph)
{
    static const char *const metrics[] = {
        [METRIC_WALL] = "Wall time", [METRIC_CPU] = "CPU time", [METRIC_WAIT] = "Waiting"};
    FILE *out = graph->out;
    const struct selection *selection = graph->report->selection;
    const struct report_options *options = graph->report->options;
    SCOPED(destroy_table) struct table *texts = table_create(NULL, &selection->total);
    fprintf(out, "<text class=\"head\" x=\"%d\" y=\"24\" style=\"font: bold 16px sans-serif\">", MARGIN_PX);
    write_cut(out, summary_target(texts, selection), 100);
    fprintf(out, "</text>\n<text class=\"head\" x=\"%d\" y=\"44\">%s", MARGIN_PX,
            options->metric == METRIC_COUNT ? metric_name(options) : metrics[options->metric]);
    if (graph->comparison)
        fprintf(out, "%s; the widths are those of the later run",
                graph->comparison->per_second ? " per second of run" : "");
    else
        fprintf(out, ": %s in a run of %s", spell_amount(graph, (double)node_ns(graph, 0)).text,
                figure_seconds((double)selection->duration_ns).text);
    fputs("</text>\n", out);
    unsigned count = legend_size(selection->profile, graph->comparison != NULL);
    for (unsigned i = 0; i < count; i++) {
        struct legend_entry entry = legend_entry(i, graph->comparison != NULL, options->metric);
        unsigned x = WIDTH_PX - (count - i) * LEGEND_ENTRY_PX;
        fprintf(out, "<circle cx=\"%u\" cy=\"40\" r=\"5\" fill=\"%s\"/>", x, entry.colour.text);
        fprintf(out, "<text class=\"head\" x=\"%u\" y=\"44\">%s</text>\n", x + 10, entry.name);
    }
}

static void write_graph(const struct flame_graph *graph)
{
    unsigned height = HEAD_PX + graph->row_count * ROW_PX + MARGIN_PX;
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
    for (size_t i = 0; i < graph->box_count; i++)
        write_box(graph, &graph->boxes[i]);
    fputs("</svg>\n", graph->out);
}

bool svg_write(FILE *out, const struct report *report, struct error *err)
{
    (void)err;
    struct flame_graph graph = {
        .out = out, .report = report, .tree = tree_create(report->selection, TREE_TOP_DOWN)};
    lay_out(&graph);
    if (report->before) {
        graph.comparison = comparison_create(report->before, report->selection, SUBJECT_FUNCTIONS);
        compare_boxes(&graph);
    }
    write_graph(&graph);
    comparison_destroy(graph.comparison);
    tree_destroy(graph.tree);
    free(graph.boxes);
    return true;
}
