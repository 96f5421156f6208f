/* The recording's format, which docs/recordings.md explains. */
#pragma once

enum {
    RECORDING_APPLICATION_ID = 0x53544b4f, /* "STKO" */
    /* Raised only by a change that an older release would misread. New tables and columns do not raise it. */
    RECORDING_VERSION = 1,
};

#define TALLY_COLUMNS "thread, stack, state, samples, wall_ns, cpu_ns, system_ns"
#define SAMPLE_COLUMNS TALLY_COLUMNS ", time_ns, span_ns"
#define COUNT_COLUMNS "thread, stack, counter, events, samples"

extern const char recording_schema[];
