#include "aggregate/recording/input.h"

#include "aggregate/recording/schema.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"

#include <inttypes.h>

/* As SAMPLE_COLUMNS has them. */
enum { THREAD, STACK, STATE, SAMPLES, WALL, CPU, SYSTEM, TIME, SPAN, ONGOING };

struct scan {
    struct recording_input *input;
    sample_visitor *visit;
    void *context;
    bool stopped;
};

struct count {
    struct recording_input *input;
    struct profile *profile;
    struct weight *total;
    uint32_t rows;
    bool overflowed;
};

static struct sample read_tally(const struct recording_input *input, struct stored_row *row)
{
    struct sample sample = {0};
    sample.thread = stored_id(row, THREAD, &input->threads);
    sample.stack = stored_id(row, STACK, &input->stacks);
    sample.state = (enum state)stored_number(row, STATE, STATE_COUNT - 1);
    sample.weight.samples = stored_number(row, SAMPLES, INT64_MAX);
    sample.weight.wall_ns = stored_number(row, WALL, INT64_MAX);
    sample.weight.cpu_ns = stored_number(row, CPU, sample.weight.wall_ns);
    sample.weight.system_ns = stored_number(row, SYSTEM, sample.weight.cpu_ns);
    return sample;
}

static struct sample read_sample(const struct recording_input *input, struct stored_row *row)
{
    struct sample sample = read_tally(input, row);
    uint64_t time_ns = stored_number(row, TIME, input->sampled_ns);
    sample.span_ns = stored_number(row, SPAN, input->sampled_ns - time_ns);
    sample.time_ns = input->offset_ns + time_ns;
    return sample;
}

static void visit_sample(void *context, struct stored_row *row)
{
    struct scan *scan = context;
    struct sample sample = read_sample(scan->input, row);
    if (stored_ok(row) && !scan->visit(scan->context, &sample))
        row->done = scan->stopped = true;
}

bool input_each_sample(struct recording_input *input, sample_visitor *visit, void *context, bool *stopped,
                       struct error *err)
{
    struct scan scan = {input, visit, context, false};
    SCOPED(free_memory)
    char *rest = text_format("WHERE id <= %" PRIu64 " ORDER BY id", input->last_sample_id);
    if (!reader_each_row(&input->reader, "samples", SAMPLE_COLUMNS, rest, visit_sample, &scan, err))
        return false;
    for (size_t i = 0; i < input->open_sample_count && !scan.stopped; i++)
        scan.stopped = !visit(context, &input->open_samples[i]);
    *stopped = scan.stopped;
    return true;
}

static void read_open_sample(void *context, struct stored_row *row)
{
    struct recording_input *input = context;
    struct sample sample = read_sample(input, row);
    if (stored_number(row, ONGOING, 1)) {
        uint64_t since_ns = input->offset_ns + input->sampled_ns - (sample.time_ns + sample.span_ns);
        sample.span_ns += since_ns;
        sample.weight.wall_ns += since_ns;
        sample.weight.samples += since_ns / (NS_PER_S / input->rate_hz);
    }
    *APPEND(input->open_samples, input->open_sample_count) = sample;
}

static void read_last_id(void *context, struct stored_row *row)
{
    struct recording_input *input = context;
    input->last_sample_id = stored_is_null(row, 0) ? 0 : stored_number(row, 0, INT64_MAX);
}

/* No sum over the profile can overflow if its total does not. */
static bool count_sample(void *context, const struct sample *sample)
{
    struct count *count = context;
    count->overflowed |= sample->weight.wall_ns > INT64_MAX - count->total->wall_ns ||
                         sample->weight.samples > INT64_MAX - count->total->samples;
    if (count->overflowed)
        return false;
    weight_add(count->total, &sample->weight);
    profile_count(count->profile, sample);
    return true;
}

static void count_tally(void *context, struct stored_row *row)
{
    struct count *count = context;
    struct sample tally = read_tally(count->input, row);
    if (stored_require(row, SYSTEM + 1, stored_bits(row, SYSTEM + 1) == count->rows++))
        count_sample(count, &tally);
}

bool input_read_tallies(struct recording_input *input, struct profile *profile, struct merge_index *index,
                        struct error *err)
{
    struct recording_reader *reader = &input->reader;
    if (!reader_each_row(reader, "samples", "max(id) AS id", "", read_last_id, input, err) ||
        !reader_each_row(reader, "open_samples", SAMPLE_COLUMNS ", ongoing", "ORDER BY id", read_open_sample,
                         input, err))
        return false;

    struct count count = {.input = input, .profile = profile, .total = &index->total};
    bool stopped;
    bool read = input->finished ? reader_each_row(reader, "tallies", TALLY_COLUMNS ", id", "ORDER BY id",
                                                  count_tally, &count, err)
                                : input_each_sample(input, count_sample, &count, &stopped, err);
    if (read && count.overflowed)
        return reader_damaged(reader, "its times add up to centuries", err);
    if (read && input->last_sample_id > 0 && input->finished && count.rows == 0)
        return reader_damaged(reader, "it has samples but no tallies", err);
    return read;
}
