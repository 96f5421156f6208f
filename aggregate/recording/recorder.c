/* A wait that goes on is written once, into open_samples, and marked as ongoing: a reader prolongs it to the
 * last commit. So a commit costs nothing for the threads that stay blocked. */
#include "aggregate/recording.h"

#include "aggregate/coalesce.h"
#include "aggregate/recording/write_tables.h"
#include "base/scope.h"

#define TALLY_VALUES(of)                                                                              \
    as_id((of)->thread), as_id((of)->stack), as_number((of)->state), as_number((of)->weight.samples), \
        as_number((of)->weight.wall_ns), as_number((of)->weight.cpu_ns), as_number((of)->weight.system_ns)
#define SAMPLE_VALUES(of) TALLY_VALUES(of), as_number((of)->time_ns), as_number((of)->span_ns)
#define COUNT_VALUES(of, counts, counter)                                                          \
    as_id((of)->thread), as_id((of)->stack), as_id(counter), as_number((counts)->events[counter]), \
        as_number((counts)->samples[counter])

/* What open_samples holds for a thread. */
struct open_row {
    uint64_t serial; /* 0: nothing */
    bool ongoing;
};

struct recorder {
    struct recording_writer *writer;
    struct table_writer *tables;
    struct coalescer coalescer;
    struct open_row *open_rows;
    uint32_t open_row_count;
    uint64_t sampled_ns; /* where the latest sample ends */
};

DEFINE_GUARD(destroy_recorder, struct recorder, recorder_destroy)

struct recorder *recorder_create(const char *path, bool force, struct error *err)
{
    struct recording_writer *writer = writer_create(path, force, err);
    if (!writer)
        return NULL;
    struct recorder *recorder = NEW(struct recorder);
    recorder->writer = writer;
    recorder->tables = table_writer_create(writer);
    return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
    if (!recorder)
        return;
    table_writer_destroy(recorder->tables);
    writer_destroy(recorder->writer);
    coalescer_clear(&recorder->coalescer);
    free(recorder->open_rows);
    free(recorder);
}

static void write_sample(void *context, const struct sample *sample)
{
    struct recorder *recorder = context;
    WRITE_SQL(recorder->writer, "INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
              SAMPLE_VALUES(sample));
}

static void write_counts(struct recorder *recorder, const struct sample *sample)
{
    for (uint32_t i = 0; i < MAX_COUNTERS; i++)
        if (sample->counts.events[i])
            WRITE_SQL(recorder->writer, "INSERT INTO counts VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                      COUNT_VALUES(sample, &sample->counts, i), as_number(sample->time_ns));
}

static void write_count_tallies(struct recorder *recorder, const struct profile *profile)
{
    uint32_t id = 0;
    for (const struct tally *at = profile->tallies; at < profile->tallies + profile->tally_count; at++)
        for (uint32_t i = 0; at->counts && i < profile->run.counter_count; i++) {
            const struct counts *counts = &profile->counts[at->counts - 1];
            if (counts->events[i] == 0)
                continue;
            WRITE_SQL(recorder->writer, "INSERT INTO count_tallies VALUES (?, ?, ?, ?, ?, ?)", as_id(id),
                      COUNT_VALUES(at, counts, i));
            id++;
        }
}

void recorder_add(struct recorder *recorder, const struct sample *sample)
{
    if (sample->has_counts) {
        write_counts(recorder, sample);
        return;
    }
    recorder->sampled_ns = MAX(recorder->sampled_ns, sample->time_ns + sample->span_ns);
    coalescer_add(&recorder->coalescer, sample, write_sample, recorder);
}

static void write_open_sample(struct recorder *recorder, uint32_t thread, uint64_t period_ns)
{
    if (thread == recorder->open_row_count)
        *APPEND(recorder->open_rows, recorder->open_row_count) = (struct open_row){0};
    const struct held_sample *held = &recorder->coalescer.held[thread];
    struct open_row *written = &recorder->open_rows[thread], wanted = {0};
    if (held->present) {
        uint64_t behind_ns = recorder->sampled_ns - (held->sample.time_ns + held->sample.span_ns);
        wanted = (struct open_row){held->serial, .ongoing = behind_ns <= 2 * period_ns};
    }
    /* A wait is written when it begins, and again with its full length when it ends. */
    if (wanted.serial == written->serial && wanted.ongoing == written->ongoing)
        return;
    *written = wanted;
    if (held->present)
        WRITE_SQL(recorder->writer, "REPLACE INTO open_samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  as_id(thread), SAMPLE_VALUES(&held->sample), as_number(wanted.ongoing));
    else
        WRITE_SQL(recorder->writer, "DELETE FROM open_samples WHERE id = ?", as_id(thread));
}

static void write_run(struct recorder *recorder, const struct run *run, bool finished)
{
    WRITE_SQL(recorder->writer,
              "REPLACE INTO run VALUES (0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
              as_number(run->start_realtime_ns), as_number(run->duration_ns), as_number(run->rate_hz),
              as_number(run->ticks), as_number(run->missed_ticks), as_number(run->stops),
              as_number(run->pause_ns), as_number(run->repaired_calls), as_number(run->disturbed_calls),
              as_number(run->mode), as_number(run->launched), as_number(run->slowed), as_text(run->host),
              as_text(run->invocation), as_text(run->verdict), as_number(recorder->sampled_ns),
              as_number(finished), as_number(run->lost_samples), as_number(run->throttlings));
}

bool recorder_commit(struct recorder *recorder, const struct profile *profile, struct error *err)
{
    table_writer_update(recorder->tables, profile);
    for (uint32_t thread = 0; thread < recorder->coalescer.thread_count; thread++)
        write_open_sample(recorder, thread, run_period_ns(&profile->run));
    write_run(recorder, &profile->run, false);
    return writer_commit(recorder->writer, false, err);
}

bool recorder_finish(struct recorder *recorder, const struct profile *profile, struct error *err)
{
    table_writer_update(recorder->tables, profile);
    writer_run(recorder->writer, "DELETE FROM open_samples", NULL, 0);
    for (uint32_t thread = 0; thread < recorder->coalescer.thread_count; thread++)
        if (recorder->coalescer.held[thread].present)
            write_sample(recorder, &recorder->coalescer.held[thread].sample);
    for (uint32_t id = 0; id < profile->tally_count; id++)
        WRITE_SQL(recorder->writer, "INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?)", as_id(id),
                  TALLY_VALUES(&profile->tallies[id]));
    write_count_tallies(recorder, profile);
    if (*profile->run.dump)
        WRITE_SQL(recorder->writer, "INSERT INTO dumps VALUES (0, ?)", as_text(profile->run.dump));
    write_run(recorder, &profile->run, true);
    return writer_commit(recorder->writer, true, err);
}

static bool copy_sample(void *context, const struct sample *sample)
{
    struct recorder *recorder = context;
    if (sample->has_counts) {
        write_counts(recorder, sample);
        return true;
    }
    recorder->sampled_ns = MAX(recorder->sampled_ns, sample->time_ns + sample->span_ns);
    write_sample(recorder, sample);
    return true;
}

bool recording_save(const char *path, bool force, const struct profile *profile, struct error *err)
{
    SCOPED(destroy_recorder) struct recorder *recorder = recorder_create(path, force, err);
    return recorder && profile->samples.each(profile->samples.source, copy_sample, recorder, err) &&
           recorder_finish(recorder, profile, err);
}
