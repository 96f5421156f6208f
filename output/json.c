/* Rows are streamed, one to a line: a document of them all would take many times the table's memory. */
#include "aggregate/comparison/gate.h"
#include "aggregate/counters.h"
#include "aggregate/summary.h"
#include "base/clock.h"
#include "base/json_text.h"
#include "output/view.h"
#include "output/writers.h"

#include <jansson.h>
#include <math.h>

/* Releases `value`; NULL is written as null. */
static void write_value(FILE *out, json_t *value)
{
    json_dumpf(value ? value : json_null(), out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_decref(value);
}

static json_t *describe_share(uint64_t part, uint64_t whole)
{
    return whole ? json_real((double)part / (double)whole) : json_null();
}

static json_t *describe_counters(const struct run *run)
{
    json_t *counters = json_array();
    for (const struct run_counter *at = run->counters; at < run->counters + run->counter_count; at++) {
        SCOPED(free_memory) char *key = counter_key(at->name);
        json_array_append_new(counters, json_pack("{ss ss sI sI sb}", "name", at->name, "key", key, "total",
                                                  (json_int_t)at->total, "samples", (json_int_t)at->samples,
                                                  "partial", at->is_partial));
    }
    return counters;
}

static void add_count_totals(json_t *total, const struct selection *selection)
{
    const struct run *run = &selection->profile->run;
    for (size_t i = 0; i < run->counter_count; i++) {
        SCOPED(free_memory) char *key = counter_key(run->counters[i].name);
        json_object_set_new(total, key, json_integer((json_int_t)selection->count_totals.events[i]));
    }
    struct ipc_counters ipc;
    if (ipc_counters_find(run, &ipc)) {
        double ratio = instructions_per_cycle(&ipc, &selection->count_totals);
        json_object_set_new(total, "ipc", isfinite(ratio) ? json_real(ratio) : json_null());
    }
}

static json_t *describe_run(const struct selection *selection)
{
    const struct run *run = &selection->profile->run;
    struct stack_quality quality = stack_quality_of(selection->profile);
    json_t *labels = json_array();
    for (size_t i = 0; i < run->label_count; i++)
        json_array_append_new(labels, json_string(run->labels[i]));
    // clang-format off
    return json_pack("{sf si sI sI sI so so sI sI sf sI sI ss sb sb sf ss? ss? so ss? sI sI so}",
                     "duration_s", ns_to_seconds(run->duration_ns),
                     "rate_hz", (int)run->rate_hz,
                     "samples", (json_int_t)quality.samples,
                     "stops", (json_int_t)run->stops,
                     "truncated", (json_int_t)quality.truncated.samples,
                     "truncated_cpu_share", describe_share(quality.truncated.cpu_ns, quality.with_stack.cpu_ns),
                     "truncated_wall_share", describe_share(quality.truncated.wall_ns, quality.with_stack.wall_ns),
                     "missed_ticks", (json_int_t)run->missed_ticks,
                     "ticks", (json_int_t)run->ticks,
                     "pause_s", ns_to_seconds(run->pause_ns),
                     "repaired_calls", (json_int_t)run->repaired_calls,
                     "disturbed_calls", (json_int_t)run->disturbed_calls,
                     "mode", run_mode_name(run),
                     "launched", run->launched,
                     "slowed", run->slowed,
                     "start_unix_s", ns_to_seconds(run->start_realtime_ns),
                     "host", run->host,
                     "invocation", run->invocation,
                     "labels", labels,
                     "verdict", run->verdict && *run->verdict ? run->verdict : NULL,
                     "lost_samples", (json_int_t)run->lost_samples,
                     "throttlings", (json_int_t)run->throttlings,
                     "counters", describe_counters(run));
    // clang-format on
}

static void write_run_and_total(FILE *out, const struct selection *selection)
{
    static const char *const keys[] = {
        [MEASURE_WALL] = "wall_s", [MEASURE_CPU] = "cpu_s",       [MEASURE_WAIT] = "wait_s",
        [MEASURE_USER] = "user_s", [MEASURE_SYSTEM] = "system_s",
    };
    json_t *total = json_object();
    bool is_split_known = system_time_is_known(&selection->estimated, &selection->total);
    for (enum measure measure = MEASURE_WALL; measure <= MEASURE_SYSTEM; measure++)
        json_object_set_new(total, keys[measure],
                            measure_is_split(measure) && !is_split_known
                                ? json_null()
                                : json_real(ns_to_seconds(measure_ns(&selection->total, measure))));
    add_count_totals(total, selection);
    fputs("\"run\": ", out);
    write_value(out, describe_run(selection));
    fputs(",\n \"total\": ", out);
    write_value(out, total);
}

static void write_row(FILE *out, const struct table *table, const struct row *row)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        fputs_unlocked(i ? ", \"" : "\n    {\"", out);
        fputs_unlocked(column->key, out);
        fputs_unlocked("\": ", out);
        if (column_is_text(column)) {
            json_text_write(out, row_text(row, column));
        } else {
            struct figure figure = row_plain_figure(row, column);
            fputs_unlocked(*figure.text ? figure.text : "null", out);
        }
    }
    putc_unlocked('}', out);
}

static void write_table(FILE *out, const struct table *table)
{
    fprintf(out, "\n  {\"view\": \"%s\", ", table->view);
    if (table->argument) {
        fputs("\"argument\": ", out);
        write_value(out, json_string(table->argument));
        fputs(", ", out);
    }
    fputs("\"rows\": [", out);
    struct row row;
    for (size_t written = 0; table_next_row(table, &written, &row);) {
        fputs_unlocked(written > 1 ? "," : "", out);
        write_row(out, table, &row);
    }
    fputs(table->next ? "]}," : "]}", out);
}

static json_t *describe_change(const struct change *change)
{
    return json_pack("{sf sf sb ss?}", "before", change->before, "after", change->after, "significant",
                     change->real, "due_to", change->due_to);
}

static json_t *describe_comparison(const struct report *report)
{
    static const char *const units[2][2] = {{"seconds", "seconds per second"},
                                            {"events", "events per second"}};
    struct comparison comparison = comparison_of_totals(report->before, report->selection);
    return json_pack("{ss ss si si}", "metric", metric_name(report->options), "unit",
                     units[report->options->metric == METRIC_COUNT][comparison.per_second], "runs_before",
                     (int)comparison.run_counts[BEFORE], "runs_after", (int)comparison.run_counts[AFTER]);
}

static json_t *describe_gate(const struct gate *gate)
{
    json_t *growths = json_array();
    for (size_t i = 0; i < gate->growth_count; i++) {
        const struct growth *growth = &gate->growths[i];
        json_array_append_new(growths,
                              json_pack("{ss? sb sf sf sf sb}", "name", growth->function, "inclusive",
                                        growth->is_inclusive, "before", growth->change.before, "after",
                                        growth->change.after, "p_value", growth->change.chance, "significant",
                                        growth->real));
    }
    return json_pack("{sb sf so}", "failed", gate->failed, "limit", gate->share * gate->base, "growths",
                     growths);
}

static json_t *describe_total_changes(const struct report *report)
{
    struct total_changes totals =
        total_changes_of(report->before, report->selection, report->options->metric);
    return json_pack("{so so so so}", "total", describe_change(&totals.all), "active",
                     describe_change(&totals.active), "cpu", describe_change(&totals.cpu), "waiting_for_cpu",
                     describe_change(&totals.queued));
}

bool json_write(FILE *out, const struct report *report, struct error *err)
{
    SCOPED(destroy_table) struct table *tables = report_tables(report, false, err);
    if (!tables)
        return false;
    fputc('{', out);
    write_run_and_total(out, report->selection);
    if (report->before) {
        fputs(",\n \"before\": {", out);
        write_run_and_total(out, report->before);
        fputs("},\n \"comparison\": ", out);
        write_value(out, describe_comparison(report));
        fputs(",\n \"changes\": ", out);
        write_value(out, describe_total_changes(report));
    }
    if (report->gate) {
        fputs(",\n \"gate\": ", out);
        write_value(out, describe_gate(report->gate));
    }
    fputs(",\n \"views\": [", out);
    for (const struct table *table = tables; table; table = table->next)
        write_table(out, table);
    fputs("]}\n", out);
    return true;
}
