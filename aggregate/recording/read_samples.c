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
    struct part *part;
    sample_visitor *visit;
    void *context;
    bool stopped;
};

struct count {
    struct part *part;
    struct profile *profile;
    struct weight *total;
    uint32_t rows;
    bool overflowed;
};

static struct sample read_tally(const struct part *part, struct stored_row *row)
{
    struct sample sample = {0};
    sample.thread = stored_id(row, THREAD, &part->threads);
    sample.stack = stored_id(row, STACK, &part->stacks);
    sample.state = (enum state)stored_number(row, STATE, STATE_COUNT - 1);
    sample.weight.samples = stored_number(row, SAMPLES, INT64_MAX);
    sample.weight.wall_ns = stored_number(row, WALL, INT64_MAX);
    sample.weight.cpu_ns = stored_number(row, CPU, sample.weight.wall_ns);
    sample.weight.system_ns = stored_number(row, SYSTEM, sample.weight.cpu_ns);
    return sample;
}

static struct sample read_sample(const struct part *part, struct stored_row *row)
{
    struct sample sample = read_tally(part, row);
    uint64_t time_ns = stored_number(row, TIME, part->sampled_ns);
    sample.span_ns = stored_number(row, SPAN, part->sampled_ns - time_ns);
    sample.time_ns = part->offset_ns + time_ns;
    return sample;
}

static void visit_sample(void *context, struct stored_row *row)
{
    struct scan *scan = context;
    struct sample sample = read_sample(scan->part, row);
    if (stored_ok(row) && !scan->visit(scan->context, &sample))
        row->done = scan->stopped = true;
}

bool part_each_sample(struct part *part, sample_visitor *visit, void *context, bool *stopped,
                      struct error *err)
{
    struct scan scan = {part, visit, context, false};
    SCOPED(free_memory) char *rest = text_format("WHERE id <= %" PRIu64 " ORDER BY id", part->last_sample_id);
    if (!reader_each_row(&part->reader, "samples", SAMPLE_COLUMNS, rest, visit_sample, &scan, err))
        return false;
    for (size_t i = 0; i < part->open_sample_count && !scan.stopped; i++)
        scan.stopped = !visit(context, &part->open_samples[i]);
    *stopped = scan.stopped;
    return true;
}

static void read_open_sample(void *context, struct stored_row *row)
{
    struct part *part = context;
    struct sample sample = read_sample(part, row);
    if (stored_number(row, ONGOING, 1)) {
        uint64_t since_ns = part->offset_ns + part->sampled_ns - (sample.time_ns + sample.span_ns);
        sample.span_ns += since_ns;
        sample.weight.wall_ns += since_ns;
        sample.weight.samples += since_ns / (NS_PER_S / part->rate_hz);
    }
    *APPEND(part->open_samples, part->open_sample_count) = sample;
}

static void read_last_id(void *context, struct stored_row *row)
{
    struct part *part = context;
    part->last_sample_id = stored_is_null(row, 0) ? 0 : stored_number(row, 0, INT64_MAX);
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
    struct sample tally = read_tally(count->part, row);
    if (stored_require(row, SYSTEM + 1, stored_bits(row, SYSTEM + 1) == count->rows++))
        count_sample(count, &tally);
}

bool part_read_tallies(struct part *part, struct profile *profile, struct merge_index *index,
                       struct error *err)
{
    struct reader *reader = &part->reader;
    if (!reader_each_row(reader, "samples", "max(id) AS id", "", read_last_id, part, err) ||
        !reader_each_row(reader, "open_samples", SAMPLE_COLUMNS ", ongoing", "ORDER BY id", read_open_sample,
                         part, err))
        return false;

    struct count count = {.part = part, .profile = profile, .total = &index->total};
    bool stopped;
    bool read = part->finished ? reader_each_row(reader, "tallies", TALLY_COLUMNS ", id", "ORDER BY id",
                                                 count_tally, &count, err)
                               : part_each_sample(part, count_sample, &count, &stopped, err);
    if (read && count.overflowed)
        return reader_damaged(reader, "its times add up to centuries", err);
    if (read && part->last_sample_id > 0 && part->finished && count.rows == 0)
        return reader_damaged(reader, "it has samples but no tallies", err);
    return read;
}
