/* A string that is written piece by piece. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

struct text_stream {
    FILE *out;
    char *text;
    size_t size;
};

/* The struct must stay where it is until it is closed. */
static inline FILE *text_stream_open(struct text_stream *stream)
{
    stream->out = open_memstream(&stream->text, &stream->size);
    if (!stream->out)
        abort();
    return stream->out;
}

/* What was written, which the caller frees. */
static inline char *text_stream_close(struct text_stream *stream)
{
    if (fclose(stream->out) != 0)
        abort();
    return stream->text;
}
