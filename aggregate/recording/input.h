/* Loads one recording into a profile. Several follow one another on the profile's timeline. */
#pragma once

#include "aggregate/profile.h"
#include "aggregate/recording/reader.h"

#define LONGEST_RUN_NS (UINT64_C(1) << 55) /* over a year */

struct recording_input {
    struct recording_reader reader;
    bool finished;
    unsigned rate_hz;
    uint64_t started_ns; /* Unix time */
    uint64_t offset_ns;  /* where it starts in the profile */
    uint64_t duration_ns;
    uint64_t sampled_ns; /* where its latest sample ends */
    struct id_map threads, modules, stacks, counters;
    /* Which samples it had when it was loaded. Its run may still be adding more. */
    uint64_t last_sample_id, last_count_id;
    struct sample *open_samples;
    size_t open_sample_count;
};

/* A process, thread or module that several recordings share gets one id. These tables hold those ids. */
struct merge_index {
    struct merge_table {
        struct intern_table keys;
        uint32_t *ids;
    } processes, threads, modules;
    struct weight total;
};

void merge_index_clear(struct merge_index *index);

/* These four are called in this order. The first reads the run, its processes, threads and modules. */
bool input_read_run(struct recording_input *input, struct profile *profile, struct merge_index *index,
                    struct error *err);
/* Reads the stacks, with their names, code and source. */
bool input_read_stacks(struct recording_input *input, struct profile *profile, struct error *err);
/* Adds the samples' sums to the profile. Only an unfinished recording has its samples read for that. */
bool input_read_tallies(struct recording_input *input, struct profile *profile, struct merge_index *index,
                        struct error *err);
/* Adds the recording's counters to the profile's, and its counts to the tallies. */
bool input_read_counts(struct recording_input *input, struct profile *profile, struct error *err);

struct context_map {
    const struct stack_context **contexts; /* by the file's id */
    size_t count;
};

/* For input_read_stacks(). The caller frees the map's array, also after a failure. */
bool input_read_contexts(struct recording_input *input, struct profile *profile, struct context_map *map,
                         struct error *err);

/* Sets `stopped` if the visitor ended it. */
bool input_each_sample(struct recording_input *input, sample_visitor *visit, void *context, bool *stopped,
                       struct error *err);
/* The same for the samples of counters. */
bool input_each_count(struct recording_input *input, sample_visitor *visit, void *context, bool *stopped,
                      struct error *err);
