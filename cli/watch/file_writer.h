/* Writes each file of watch in a process of its own, which has a copy of the samples. So a slow or full disk
 * holds up nothing else. */
#pragma once

#include "aggregate/time_slice.h"
#include "cli/options.h"
#include "cli/watch/line_printer.h"

/* Creates the folder, and checks all options that are about files. */
struct file_writer *file_writer_create(const struct options *options, struct line_printer *lines,
                                       struct error *err);
/* Accepts NULL. */
void file_writer_destroy(struct file_writer *writer);

/* Borrowed for the call. */
struct file_request {
    const struct profile *profile; /* with its locations named */
    struct time_slice *const *slices;
    size_t slice_count;
    uint64_t clock_ns;           /* the Unix time of the run's start */
    uint64_t time_ns;            /* of the trigger, or the span's start */
    const struct format *format; /* NULL for a recording */
    const char *process_name, *trigger;
    const char *reason;         /* for the line that is printed; or NULL for none */
    const char *verdict, *dump; /* or NULL */
    struct suspects suspects;
};

void file_writer_start(struct file_writer *writer, const struct file_request *request);
/* Whether so many files are being written that the room for more is better kept for incidents. */
bool file_writer_is_busy(const struct file_writer *writer);
/* Prints the line of each file that is complete, and hands it on. Waits for nothing. Returns whether it
 * should be called again soon. */
bool file_writer_serve(struct file_writer *writer);
/* Waits for the rest. False if some file of the run could not be written. */
bool file_writer_finish(struct file_writer *writer);
