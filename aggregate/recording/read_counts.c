#include "aggregate/recording/input.h"

#include "aggregate/counters.h"
#include "aggregate/recording/schema.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <inttypes.h>

/* As COUNT_COLUMNS has them. */
enum { THREAD, STACK, COUNTER, EVENTS, SAMPLES, TIME, ID = TIME };

struct count_reading {
    struct recording_input *input;
    struct profile *profile;
    uint32_t rows;
    bool has_too_many;
};

static void read_counter(void *context, struct stored_row *row)
{
    struct count_reading *reading = context;
    struct run *run = &reading->profile->run;
    const char *name = profile_text(reading->profile, stored_text(row, 1));
    if (!stored_require(row, 1, counter_name_is_valid(name)))
        return;
    uint32_t id = counter_find(run, name);
    /* Two rows of one name would be added up. */
    for (uint32_t i = 0; i < reading->input->counters.count; i++)
        if (!stored_require(row, 1, reading->input->counters.ids[i] != id))
            return;
    if (id == NO_ID && run->counter_count == MAX_COUNTERS) {
        row->done = reading->has_too_many = true;
        return;
    }
    if (id == NO_ID) {
        id = (uint32_t)run->counter_count++;
        run->counters[id] = (struct run_counter){name, .is_partial = reading->input->offset_ns > 0};
    }
    run->counters[id].is_partial |= stored_number(row, 2, 1);
    id_map_add(&reading->input->counters, id);
}

static bool read_counters(struct count_reading *reading, struct error *err)
{
    static const struct table_reading tables[] = {{"counters", "id, name, partial", read_counter}, {0}};
    struct recording_input *input = reading->input;
    if (reader_has_column(&input->reader, "counters", "name") &&
        !reader_each_table(&input->reader, tables, reading, err))
        return false;
    if (reading->has_too_many)
        return fail(err,
                    "%s brings the number of different counters above %d, the most that a report can hold",
                    input->reader.name, MAX_COUNTERS);
    bool is_counted[MAX_COUNTERS] = {0};
    for (uint32_t i = 0; i < input->counters.count; i++)
        is_counted[input->counters.ids[i]] = true;
    for (size_t i = 0; i < reading->profile->run.counter_count; i++)
        reading->profile->run.counters[i].is_partial |= !is_counted[i];
    return true;
}

/* Returns the counter. */
static uint32_t read_count(const struct recording_input *input, struct stored_row *row, struct sample *sample)
{
    *sample = (struct sample){.state = STATE_RUNNING, .has_counts = true};
    sample->thread = stored_id(row, THREAD, &input->threads);
    sample->stack = stored_id(row, STACK, &input->stacks);
    uint32_t counter = stored_id(row, COUNTER, &input->counters);
    sample->counts.events[counter] = stored_number(row, EVENTS, INT64_MAX);
    sample->counts.samples[counter] = stored_number(row, SAMPLES, sample->counts.events[counter]);
    return counter;
}

/* No sum over the profile can overflow if its total does not. */
static void add_count(void *context, struct stored_row *row)
{
    struct count_reading *reading = context;
    struct sample sample;
    uint32_t id = read_count(reading->input, row, &sample);
    struct run_counter *counter = &reading->profile->run.counters[id];
    if (!stored_require(row, ID, !reading->input->finished || stored_bits(row, ID) == reading->rows++) ||
        !stored_require(row, EVENTS, sample.counts.events[id] <= INT64_MAX - counter->total))
        return;
    counter->samples += sample.counts.samples[id];
    profile_count(reading->profile, &sample);
}

static void read_last_id(void *context, struct stored_row *row)
{
    struct recording_input *input = context;
    input->last_count_id = stored_is_null(row, 0) ? 0 : stored_number(row, 0, INT64_MAX);
}

bool input_read_counts(struct recording_input *input, struct profile *profile, struct error *err)
{
    struct count_reading reading = {.input = input, .profile = profile};
    if (!read_counters(&reading, err))
        return false;
    if (!reader_has_column(&input->reader, "counts", "counter"))
        return input->counters.count == 0 ||
               reader_damaged(&input->reader, "it has counters but no counts", err);
    if (!reader_each_row(&input->reader, "counts", "max(id) AS id", "", read_last_id, input, err) ||
        !reader_each_row(&input->reader, input->finished ? "count_tallies" : "counts", COUNT_COLUMNS ", id",
                         "ORDER BY id", add_count, &reading, err))
        return false;
    return !input->finished || input->last_count_id == 0 || reading.rows > 0 ||
           reader_damaged(&input->reader, "it has counts but no tallies of them", err);
}

struct count_scan {
    struct recording_input *input;
    sample_visitor *visit;
    void *context;
    bool stopped;
};

static void visit_count(void *context, struct stored_row *row)
{
    struct count_scan *scan = context;
    struct sample sample;
    read_count(scan->input, row, &sample);
    /* The last counts come as the run ends, and must not pass for the next recording's. */
    uint64_t time_ns = stored_number(row, TIME, LONGEST_RUN_NS);
    sample.time_ns = scan->input->offset_ns + MIN(time_ns, excess(scan->input->duration_ns, 1));
    if (stored_ok(row) && !scan->visit(scan->context, &sample))
        row->done = scan->stopped = true;
}

bool input_each_count(struct recording_input *input, sample_visitor *visit, void *context, bool *stopped,
                      struct error *err)
{
    if (input->last_count_id == 0)
        return true;
    struct count_scan scan = {input, visit, context, false};
    SCOPED(free_memory) char *rest = text_format("WHERE id <= %" PRIu64 " ORDER BY id", input->last_count_id);
    bool read =
        reader_each_row(&input->reader, "counts", COUNT_COLUMNS ", time_ns", rest, visit_count, &scan, err);
    *stopped = scan.stopped;
    return read;
}
