/* Keeps the front's idea of a process's title up to date. The main loop reads it, after the sample. */
#pragma once

#include "base/intern.h"
#include "target/live/title.h"

struct channel_writer;
struct raw_sample;
struct sampled_process;

/* Zeroed at first. */
struct title_watch {
    char last[TITLE_SIZE], sent[TITLE_SIZE];
    size_t steady_length;       /* of the words that `last` has in common with all since it was last steady */
    unsigned doubtful_readings; /* until `last` counts as steady */
    uint64_t read_ns;
    struct intern_table known; /* those that have been sent, up to a limit */
    char stem[TITLE_SIZE];     /* the words that all the titles beyond the limit have in common */
};

void title_watch_clear(struct title_watch *watch);

/* Before the sample's observation is sent. */
void title_send_for_sample(struct channel_writer *channel, const struct raw_sample *sample);
/* Before a checkpoint. */
void title_send_changes(struct channel_writer *channel, struct sampled_process *process);
